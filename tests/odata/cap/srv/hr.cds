@path: 'hr'
@cds.query.limit: {default: 100, max: 100}
service Hr {
  entity EmpJob {
    key userId               : String(100);
    key startDate            : Date;
    key seqNumber            : Int64;
        endDate              : Date;
        jobTitle             : String;
        fte                  : Double;
        salary               : Decimal(15, 2);
        loose                : Decimal;
        shiftStart           : Time;
        active               : Boolean;
        uid                  : UUID;
        blob                 : Binary(16);
        lastModifiedDateTime : Timestamp;
        user                 : Association to User on user.userId = userId;
  }

  entity User {
    key userId               : String(100);
        status               : String(1);
        lastModifiedDateTime : Timestamp;
        jobs                 : Association to many EmpJob on jobs.userId = userId;
  }

  entity Note {
    key id   : Integer;
        text : String;
  }
}
