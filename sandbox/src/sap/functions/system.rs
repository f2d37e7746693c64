//! Function modules that report on the system itself.

use chrono_tz::OffsetComponents;

use crate::sap::Session;
use crate::sap::call::{Failure, Function, Parameter};
use crate::sap::value::Record;

const HOST: &str = "sandbox";
const BUSY_WORK_PROCESSES: usize = 2;

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: "RFC_PING",
        group: "SRFC",
        text: "Test the connection",
        interface: |_| Some(Vec::new()),
        body: |_, _| Ok(()),
    },
    Function {
        name: "RFC_SYSTEM_INFO",
        group: "SRFC",
        text: "Return information about the system",
        interface: |_| Some(vec![Parameter::exporting("RFCSI_EXPORT", "RFCSI")]),
        body: system_info,
    },
    Function {
        name: "STFC_CONNECTION",
        group: "STFC",
        text: "Test the connection with an echo",
        interface: |_| {
            Some(vec![
                Parameter::importing("REQUTEXT", "SYST-LISEL"),
                Parameter::exporting("ECHOTEXT", "SYST-LISEL"),
                Parameter::exporting("RESPTEXT", "SYST-LISEL"),
            ])
        },
        body: echo,
    },
    Function {
        name: "TH_WPINFO",
        group: "THFB",
        text: "List an application server's work processes",
        interface: |_| {
            Some(vec![
                Parameter::importing("SRVNAME", "MSXXLIST-NAME").optional(),
                Parameter::tables("WPLIST", "WPINFO"),
                Parameter::exception("SEND_ERROR"),
            ])
        },
        body: work_processes,
    },
    Function {
        name: "TH_SERVER_LIST",
        group: "THFB",
        text: "List the application servers",
        interface: |_| Some(vec![Parameter::tables("LIST", "MSXXLIST").optional()]),
        body: |session, values| {
            let server = Record::default().with("NAME", server_name(session)).with("HOST", HOST);
            values.set("LIST", vec![server]);
            Ok(())
        },
    },
];

fn release(session: &Session) -> &'static str {
    match session.settings.reader {
        1 => "731",
        2 => "750",
        _ => "758",
    }
}

fn server_name(session: &Session) -> String {
    format!("{HOST}_{}_00", session.system_id)
}

fn system_info(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let offset = *session.now().0.offset();
    let info = Record::from_iter([
        ("RFCPROTO", "011"),
        ("RFCCHARTYP", "4103"),
        ("RFCINTTYP", "LIT"),
        ("RFCFLOTYP", "IE3"),
        ("RFCDEST", &server_name(session)),
        ("RFCHOST", HOST),
        ("RFCHOST2", HOST),
        ("RFCSYSID", session.system_id),
        ("RFCDATABS", session.system_id),
        ("RFCDBHOST", HOST),
        ("RFCDBSYS", "SQLITE"),
        ("RFCSAPRL", release(session)),
        ("RFCKERNRL", "793"),
        ("RFCOPSYS", "Linux"),
        ("RFCTZONE", &format!("{:>6}", offset.base_utc_offset().num_seconds())),
    ]);
    values.set("RFCSI_EXPORT", info.with("RFCDAYST", !offset.dst_offset().is_zero()));
    Ok(())
}

fn echo(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let Session { system_id, client, user, language, .. } = session;
    let now = session.now();
    let (release, date, time) = (release(session), now.date(), now.time());
    values.set("ECHOTEXT", values.text("REQUTEXT").to_owned());
    values.set(
        "RESPTEXT",
        format!("SAP R/3 Rel. {release}   Sysid: {system_id}      Date: {date}   Time: {time}   Logon_Data: {client}/{user}/{language}"),
    );
    Ok(())
}

fn work_processes(session: &Session, values: &mut Record) -> Result<(), Failure> {
    let server = server_name(session);
    if !["", &server].contains(&values.text("SRVNAME")) {
        return Err(Failure::raise("SEND_ERROR"));
    }
    let (running, waiting) = (("4", "läuft"), ("2", "wartet"));
    let groups = [
        ("DIA", "1", running, BUSY_WORK_PROCESSES),
        ("DIA", "1", waiting, session.settings.free_work_processes.into()),
        ("UPD", "2", waiting, 1),
        ("BGD", "4", waiting, 3),
    ];
    let processes = groups.into_iter().flat_map(|group| std::iter::repeat_n(group, group.3));
    let rows =
        processes.enumerate().map(|(number, (kind, kind_code, (status_code, status), _))| {
            Record::from_iter([
                ("WP_TYP", kind),
                ("WP_ITYPE", kind_code),
                ("WP_ISTATUS", status_code),
                ("WP_STATUS", status),
                ("WP_SERVER", &server),
            ])
            .with("WP_NO", number)
            .with("WP_INDEX", number)
        });
    values.set("WPLIST", rows.collect::<Vec<_>>());
    Ok(())
}
