//! `runAs: caller` and `agent login`.

use std::io::{BufRead, BufReader};

use reqwest::{Client, Method, Url};
use serde_json::Value;

use super::{EXAMPLE, PATH, Setup, inputs};
use crate::serve::daemon::Reply;
use crate::support::Output;

impl Setup {
    fn for_people() -> Self {
        let setup = Self::with("runAs: caller\n");
        let oauth = "oauth: {clientId: AGENT, clientSecret: sandbox, redirectPort: 0}\n";
        setup.project.write("sources/erp.yaml", setup.project.read("sources/erp.yaml") + oauth);
        setup
    }

    /// Runs `agent login`, and plays the browser.
    fn log_in(&self, person: &str) -> Output {
        let mut login = self.project.command(&["login", "erp", "--json"]).spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(login.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
        let url = Url::parse(&url).unwrap();
        let browser = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let redirect = url.query_pairs().find(|(name, _)| name == "redirect_uri").unwrap().1;
        Reply::to(browser.get(format!("{redirect}?code=stray&state=other"))).is(400);
        Reply::to(browser.get(url).basic_auth(person, Some("sandbox"))).is(200);
        login.wait_with_output().unwrap().into()
    }

    fn last_changed_by(&self) -> Value {
        let sql = "SELECT USERNAME FROM CDHDR ORDER BY CHANGENR DESC LIMIT 1";
        self.sandbox.post("/sandbox/sql", sql)["rows"][0]["USERNAME"].clone()
    }

    fn access_token(&self, person: &str) -> String {
        let sql = format!(
            "SELECT substr(name, 14) AS token FROM _system WHERE name LIKE 'oauth access %' AND value LIKE '%{person}%'"
        );
        self.sandbox.post("/sandbox/sql", &sql)["rows"][0]["token"].as_str().unwrap().into()
    }

    fn revoke(&self, kind: &str) {
        self.sandbox
            .post("/sandbox/sql", &format!("DELETE FROM _system WHERE name LIKE 'oauth {kind} %'"));
    }
}

#[test]
fn sap_sees_each_caller_and_never_the_technical_user() {
    let setup = Setup::for_people();
    setup.project.write("webhooks/plain.yaml", EXAMPLE);
    let tokens = ["ALICE", "BOB"].map(|person| {
        setup.log_in(person).success();
        setup.access_token(person)
    });
    let daemon = setup.serve();
    let call = |path: &str, header: &str, date: &str| {
        let request = daemon.request(Method::POST, path).body(inputs(4711, date));
        Reply::to(request.header("x-sap-authorization", header))
    };
    // The technical user now has a session, whose cookie would win over a token.
    daemon.post("/webhooks/plain", &inputs(4711, "20310101")).is(200);
    assert_eq!(setup.last_changed_by(), "FOUNDRY");
    call(PATH, &format!("Bearer {}", tokens[0]), "20310102").is(200);
    assert_eq!(setup.last_changed_by(), "ALICE");
    call(PATH, &tokens[1], "20310103").is(200);
    assert_eq!(setup.last_changed_by(), "BOB");

    daemon.post(PATH, &inputs(4711, "20310104")).is(401).says("X-SAP-Authorization");
    call(PATH, "Bearer expired", "20310104").is(401).says("logon was refused");
    call("/webhooks/plain", &tokens[0], "20310104").is(400).says("technical user");
    daemon.post("/webhooks/plain", &inputs(4711, "20310105")).is(200);
    assert_eq!((setup.runs(), setup.last_changed_by()), (4, "FOUNDRY".into()));
    let recorded = daemon.get("/api/webhook-calls").says("SAP token").text + &daemon.log();
    assert!(tokens.iter().all(|token| !recorded.contains(token)));
}

#[test]
fn a_login_is_kept_encrypted_and_renewed() {
    let setup = Setup::for_people();
    let call = |date: &str| setup.call(&["--input", &inputs(4711, date)]);
    call("20310101").exits(3).says("Run `agent login erp`");
    setup.log_in("ALICE").success();
    assert!(
        !setup.project.read(".agent/logins/secrets.json").contains(&setup.access_token("ALICE"))
    );
    call("20310101").success();
    for date in ["20310102", "20310103"] {
        setup.revoke("access");
        call(date).success();
    }
    assert_eq!((setup.runs(), setup.last_changed_by()), (3, "ALICE".into()));

    let source = setup.project.read("sources/erp.yaml");
    setup.project.write("sources/erp.yaml", source.replace("/sap/palantir", "/t50/sap/palantir"));
    call("20310104").exits(3).says("not logged in");
    setup.project.write("sources/erp.yaml", source);
    setup.revoke("access");
    setup.revoke("refresh");
    call("20310104").exits(3).says("invalid_grant").says("agent login erp");
    setup.project.run(&["login", "erp", "--forget"]).success().says("logged out");
    assert_eq!(setup.runs(), 3);
}

#[test]
fn a_login_that_sap_turns_down_says_why() {
    let setup = Setup::for_people();
    let source = setup.project.read("sources/erp.yaml");
    setup
        .project
        .write("sources/erp.yaml", source.replace("redirectPort", "scope: Z, redirectPort"));
    setup.log_in("BOB").exits(3).says("invalid_scope");
    setup.project.write(
        "sources/erp.yaml",
        source.replace(
            "clientId: AGENT, clientSecret: sandbox",
            "clientId: AGENT, clientSecret: wrong",
        ),
    );
    setup.log_in("BOB").exits(3).says("clientSecret");
    Setup::new().project.run(&["login", "erp"]).exits(2).says("SOAUTH2");
}
