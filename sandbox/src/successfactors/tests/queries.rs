use serde_json::json;

use super::{Answer, HISTORY, Hr, column};
use crate::successfactors::odata::{metadata, xml::Element};

#[tokio::test]
async fn every_set_answers_or_is_refused_for_its_own_reason() {
    let hr = Hr::start("rows=20&extra-sets=2").await;
    let mut refused = Vec::new();
    for set in metadata::read(&hr.get("$metadata").await.text).unwrap().sets {
        let answer = hr.get(&set.name).await;
        if answer.status != 200 {
            refused.push(format!("{} {}", set.name, answer.status));
            continue;
        }
        let row = answer.rows().remove(0);
        assert_eq!(hr.get(row["__metadata"]["uri"].as_str().unwrap()).await.json()["d"], row);
        assert!(
            Element::parse(&Answer::to(hr.logged_on(&set.name)).await.text).unwrap().is("feed")
        );
    }
    let expected = [
        "PerNationalId 403",
        "EmpCompensationCalculated 400",
        "WorkflowAllowedActionList 400",
        "GoalPlanState 400",
        "ExternalLearner 400",
    ];
    assert_eq!(refused, expected);
    assert_eq!(hr.all("WorkflowAllowedActionList?$filter=wfRequestId in 1L,2L").await.len(), 2);
    let pay =
        hr.all(&format!("EmpCompensation?$expand=empCompensationCalculatedNav&{HISTORY}")).await;
    assert!(
        pay.iter().all(|row| row["empCompensationCalculatedNav"]["startDate"] == row["startDate"])
    );
}

#[tokio::test]
async fn bad_queries_get_the_real_codes() {
    let hr = Hr::start("rows=5&denied-fields=EmpJob.jobTitle").await;
    for (path, text) in [
        ("Nope", "COE0007"),
        ("User?$select=nope", "COE0021"),
        ("User?$select=password", "COE0003"),
        ("EmpJob?$select=jobTitle", "COE0003"),
        ("Background_Education?$orderby=userId", "COE0003"),
        ("Background_Education?$filter=backgroundElementId eq 1L", "COE0003"),
        ("EmpJob?$filter=seqNumber eq '1'", "Edm.Int64"),
        ("EmpJob?$filter=company eq 1000", "Edm.String"),
        ("User?$filter=status in ('t')", "BadRequest"),
        ("User?$filter=(status eq 't'", "Unexpected end"),
        ("User?$count=true", "$count"),
        ("EmpJob?asOfDate=2024-01-01&fromDate=2024-01-01", "asOfDate"),
        ("EmpJob?paging=snapshot&$top=1", "$top"),
    ] {
        hr.get(path).await.fails(400, text);
    }
    hr.get("User('nobody')").await.fails(404, "not found");
    assert!(hr.all("EmpJob").await[0].get("jobTitle").is_none());
}

#[tokio::test]
async fn inactive_users_are_hidden_until_asked_for() {
    let hr = Hr::start("rows=40").await;
    assert_eq!(hr.get("User/$count").await.text, "34");
    assert_eq!(hr.get("User/$count?$filter=status in 't','f','T','F','e','d'").await.text, "40");
    assert_eq!(hr.get("User('u10')").await.json()["d"]["status"], "f");
    let job = hr
        .all("EmpJob?$filter=userId eq 'u10'&$select=userId,userNav/status&$expand=userNav")
        .await;
    assert_eq!(job[0].get("userNav"), Some(&json!(null)));
}

#[tokio::test]
async fn filters_select_and_order() {
    let hr = Hr::start("rows=9").await;
    for (filter, expected) in [
        ("userId eq 'o''brien' or endswith(userId,'m%2B1')", vec!["o'brien", "zoë m&m+1"]),
        ("not (userId lt 'u6') and toupper(userId) like 'U%25'", vec!["u6", "u9"]),
        ("manager/userId eq 'u1' and substringof('2',userId) eq true", vec!["u2"]),
        ("'u2' gt userId and startswith(userId,'o') eq false", vec!["u1"]),
    ] {
        let rows = hr.all(&format!("User?$filter={filter}&$orderby=userId")).await;
        assert_eq!(column(&rows, "userId"), expected, "{filter}");
    }
    assert_eq!(hr.all("FODepartment?$filter=parent ne 'D00'").await.len(), 0);
    assert_eq!(hr.all("FODepartment?$filter=parent eq null").await.len(), 1);
}

#[tokio::test]
async fn history_needs_a_date_range() {
    let hr = Hr::start("rows=9").await;
    assert_eq!(hr.all("EmpJob").await.len(), 9);
    assert_eq!(hr.all(&format!("EmpJob?$filter=userId eq 'u5'&{HISTORY}")).await.len(), 4);
    let corrected = hr
        .all(&format!("EmpJob?$filter=userId eq 'u4'&{HISTORY}&$orderby=startDate,seqNumber"))
        .await;
    assert_eq!(column(&corrected, "seqNumber"), ["1", "2", "1"]);
}

#[tokio::test]
async fn a_datetime_literal_is_local_and_a_stamp_test_covers_the_person() {
    let hr = Hr::start("rows=3&time-zone=America/New_York").await;
    let slice = json!({"userId": "u1", "seqNumber": 1, "startDate": "2000-01-01", "endDate": "2000-12-31",
        "lastModifiedDateTime": "2099-01-01T15:00:00Z"});
    hr.post("rows/EmpJob", json!([slice])).await;
    for (filter, rows) in [
        ("lastModifiedDateTime ge datetimeoffset'2099-01-01T15:00:00Z'", 3),
        ("datetimeoffset'2099-01-01T15:00:00Z' le lastModifiedDateTime", 1),
        ("lastModifiedDateTime ge datetime'2099-01-01T15:00:00'", 0),
        ("lastModifiedDateTime eq datetime'2099-01-01T10:00:00'", 3),
    ] {
        assert_eq!(
            hr.all(&format!("EmpJob?$filter={filter}&{HISTORY}")).await.len(),
            rows,
            "{filter}"
        );
    }
}

#[tokio::test]
async fn a_metadata_file_is_served_with_generated_rows() {
    let xml = Hr::start("rows=1")
        .await
        .get("EmpJob,User/$metadata")
        .await
        .text
        .replace("EmpJob", "EmpRole");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &xml).unwrap();
    let hr = Hr::start(&format!("rows=12&metadata={}", file.path().display())).await;
    assert_eq!(hr.get("$metadata").await.text, xml);
    assert_eq!(hr.all("EmpRole").await.len(), 12);
    hr.get("EmpJob").await.fails(400, "COE0007");
}
