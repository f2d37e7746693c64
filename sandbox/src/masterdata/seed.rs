//! The sets, and the records that a new system has.

use serde_json::{Value, json};

use super::Product;
use super::store::Data;
use crate::{Error, Result};

pub struct Set {
    pub service: &'static str,
    pub name: &'static str,
    /// `*` marks the key, and a type follows `:` unless it is a string.
    pub properties: &'static str,
    /// The key part that a new record gets anew, and the field that a change alters.
    pub id: &'static str,
    pub label: &'static str,
}

impl Set {
    pub fn key(&self) -> impl Iterator<Item = &'static str> {
        self.properties.split(' ').filter_map(|it| it.strip_prefix('*')?.split(':').next())
    }

    /// Names and types.
    pub fn typed(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let names = self.properties.split(' ').map(|it| it.trim_start_matches('*'));
        names.map(|it| it.split_once(':').unwrap_or((it, "String")))
    }
}

const fn of(
    service: &'static str,
    name: &'static str,
    [id, label]: [&'static str; 2],
    properties: &'static str,
) -> Set {
    Set { service, name, properties, id, label }
}

const COST_CENTERS: &str = "/sap/opu/odata/sap/API_COSTCENTER_SRV";
const PARTNERS: &str = "/sap/opu/odata/sap/API_BUSINESS_PARTNER";

pub const SETS: &[Set] = &[
    of(
        "/v1.0",
        "users",
        ["id", "displayName"],
        "*id displayName givenName surname userPrincipalName mail jobTitle department companyName \
         employeeId employeeType userType businessPhones mobilePhone officeLocation accountEnabled manager",
    ),
    of(
        "/v1.0",
        "groups",
        ["id", "displayName"],
        "*id displayName description mail mailEnabled securityEnabled groupTypes members",
    ),
    of(
        COST_CENTERS,
        "A_CostCenter",
        ["CostCenter", "CostCtrResponsiblePersonName"],
        "*ControllingArea *CostCenter *ValidityEndDate:DateTime ValidityStartDate:DateTime CompanyCode \
         CostCenterCategory CostCtrResponsiblePersonName CostCtrResponsibleUser CostCenterStandardHierArea",
    ),
    of(
        COST_CENTERS,
        "A_CostCenterText",
        ["CostCenter", "CostCenterName"],
        "*CostCenter *ControllingArea *Language *ValidityEndDate:DateTime CostCenterName CostCenterDescription",
    ),
    of(
        PARTNERS,
        "A_BusinessPartner",
        ["BusinessPartner", "BusinessPartnerFullName"],
        "*BusinessPartner BusinessPartnerCategory BusinessPartnerFullName FirstName LastName PersonNumber \
         BusinessPartnerIsBlocked:Boolean IsMarkedForArchiving:Boolean",
    ),
    of(
        PARTNERS,
        "A_AddressEmailAddress",
        ["AddressID", "EmailAddress"],
        "*AddressID *Person *OrdinalNumber IsDefaultEmailAddress:Boolean EmailAddress",
    ),
    of(
        "/data",
        "FinancialDimensionValues",
        ["DimensionValue", "Description"],
        "*FinancialDimension *LegalEntityId *DimensionValue Description IsSuspended:NoYes Owner \
         ActiveFrom:DateTimeOffset ActiveTo:DateTimeOffset",
    ),
    of(
        "/data",
        "Workers",
        ["PersonnelNumber", "Name"],
        "*PersonnelNumber Name FirstName LastName PrimaryContactEmail TitleId OfficeLocation WorkerStatus:Status",
    ),
    of(
        "/data",
        "OperatingUnits",
        ["OperatingUnitNumber", "Name"],
        "*OperatingUnitNumber Name OperatingUnitType",
    ),
];

pub fn set(name: &str) -> Result<&'static Set> {
    let found = SETS.iter().find(|set| set.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| Error::Usage(format!("there is no set {name}")))
}

pub fn guid(kind: u8, number: u64) -> String {
    format!("{kind:08}-0a0b-4c0d-8e0f-{number:012}")
}

const FIRST_NAMES: [&str; 5] = ["Ada", "Björn", "Chen", "Dara", "Élise"];
const LAST_NAMES: [&str; 4] = ["Example", "Muster", "O'Sample", "Test"];
const UNITS: u64 = 6;
const OPEN_END: &str = "9999-12-31T00:00:00";
const NO_DATE: &str = "1900-01-01T12:00:00Z";

/// Every tenth person has left, and so has the last unit where a system can say so.
pub fn fill(data: &mut Data, product: Product, people: u64) -> Result<()> {
    let mut put =
        |set: &str, row: Value| data.put(set, row.as_object().cloned().unwrap_or_default());
    for n in 1..=people {
        let (first, last) = (FIRST_NAMES[n as usize % 5], LAST_NAMES[n as usize % 4]);
        let (name, mail, has_left) =
            (format!("{first} {last}"), format!("u{n}@acme.example"), n % 10 == 0);
        let number = format!("{n:06}");
        match product {
            Product::Entra | Product::Ldap => put(
                "users",
                json!({
                    "id": guid(1, n), "displayName": name, "givenName": first, "surname": last, "mail": mail,
                    "userPrincipalName": mail, "jobTitle": "Engineer", "department": format!("Unit {}", n % UNITS + 1),
                    "businessPhones": [format!("+1 555 01{:02}", n % 100), "+1 555 0100"], "officeLocation": "Berlin",
                    "accountEnabled": !has_left, "manager": (n > 1).then(|| guid(1, n.div_ceil(8))),
                }),
            )?,
            Product::Finance => {
                put(
                    "A_BusinessPartner",
                    json!({
                        "BusinessPartner": number, "BusinessPartnerCategory": if n % 10 == 5 { "2" } else { "1" },
                        "BusinessPartnerFullName": name, "FirstName": first, "LastName": last, "PersonNumber": number,
                        "BusinessPartnerIsBlocked": has_left, "IsMarkedForArchiving": false,
                    }),
                )?;
                for (ordinal, mail) in [("1", format!("a{n}@home.example")), ("2", mail)] {
                    put(
                        "A_AddressEmailAddress",
                        json!({
                            "AddressID": number, "Person": number, "OrdinalNumber": ordinal,
                            "IsDefaultEmailAddress": ordinal == "2", "EmailAddress": mail,
                        }),
                    )?;
                }
            }
            Product::Dynamics => put(
                "Workers",
                json!({
                    "PersonnelNumber": number, "Name": name, "FirstName": first, "LastName": last,
                    "PrimaryContactEmail": mail, "TitleId": "Engineer", "OfficeLocation": "",
                    "WorkerStatus": if has_left { "Terminated" } else { "Employed" },
                }),
            )?,
        }
    }
    for n in 1..=UNITS {
        let (name, code) = (format!("Unit {n}"), format!("{}", 4000 + n));
        match product {
            Product::Entra | Product::Ldap => {
                // The first group has everyone, and the second group too.
                let users = (1..=people)
                    .filter(|user| n == 1 || user % UNITS + 1 == n)
                    .map(|user| guid(1, user));
                let members: Vec<_> = users.chain((n == 1).then(|| guid(2, 2))).collect();
                put(
                    "groups",
                    json!({"id": guid(2, n), "displayName": name, "securityEnabled": true, "members": members}),
                )?;
            }
            // The same numbers in two controlling areas, each with a slice that has ended.
            Product::Finance => {
                let slices = [
                    ("2010-01-01T00:00:00", "2019-12-31T00:00:00"),
                    ("2020-01-01T00:00:00", OPEN_END),
                ];
                for (area, company) in [("A000", "1010"), ("B000", "1710")] {
                    for (start, end) in
                        slices.into_iter().filter(|(_, end)| n < UNITS || *end != OPEN_END)
                    {
                        put(
                            "A_CostCenter",
                            json!({
                                "ControllingArea": area, "CostCenter": code, "ValidityEndDate": end, "ValidityStartDate": start,
                                "CompanyCode": company, "CostCenterCategory": "F", "CostCtrResponsibleUser": "",
                                "CostCtrResponsiblePersonName": format!("Head {}", &start[..4]),
                                "CostCenterStandardHierArea": format!("H{}", n % 2),
                            }),
                        )?;
                        for (language, word) in [("DE", "Stelle"), ("EN", "Center")] {
                            put(
                                "A_CostCenterText",
                                json!({
                                    "ControllingArea": area, "CostCenter": code, "ValidityEndDate": end, "Language": language,
                                    "CostCenterName": format!("{word} {n}"), "CostCenterDescription": name,
                                }),
                            )?;
                        }
                    }
                }
            }
            Product::Dynamics => {
                put(
                    "OperatingUnits",
                    json!({"OperatingUnitNumber": code, "Name": name, "OperatingUnitType": "OMDepartment"}),
                )?;
                for (dimension, company) in
                    [("CostCenter", "usmf"), ("CostCenter", "demf"), ("Project", "")]
                {
                    put(
                        "FinancialDimensionValues",
                        json!({
                            "FinancialDimension": dimension, "LegalEntityId": company, "DimensionValue": code,
                            "Description": name, "IsSuspended": if n == UNITS { "Yes" } else { "No" }, "Owner": "",
                            "ActiveFrom": NO_DATE, "ActiveTo": NO_DATE,
                        }),
                    )?;
                }
            }
        }
    }
    Ok(())
}
