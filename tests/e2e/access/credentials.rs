//! Each way to log in gets ClickHouse's verdict, or a refusal that says why it cannot be relayed.

use weir_testbed::ClickHouse;
use weir_testbed::http::Request;

use super::wire::Login;
use super::{PASSWORD, TABLES, agree_natively, one_row, twins, user};
use crate::twins::{Twins, sql, verdict};

const WRITES: &[&str] = &["GRANT INSERT, SELECT ON DB.*"];
const ODD_PASSWORD: &str = "p:w +%41&=é";
const USER: &str = "X-ClickHouse-User";
const KEY: &str = "X-ClickHouse-Key";

type Form = fn(Request) -> Request;

/// Each with the user whom it logs in.
const ACCEPTED: [(&str, Form); 12] = [
    ("default", |r| r),
    ("default", |r| r.basic_auth("default", "")),
    ("writer", |r| r.basic_auth("writer", PASSWORD)),
    ("writer", |r| r.header(USER, "writer").header(KEY, PASSWORD)),
    ("writer", |r| r.params(&[("user", "writer"), ("password", PASSWORD)])),
    ("writer", |r| r.params(&[("user", "writer"), ("password", PASSWORD), ("user", "default")])),
    ("writer", |r| r.header(USER, "").basic_auth("writer", PASSWORD)),
    ("writer", |r| r.basic_auth("writer", PASSWORD).param("quota_key", "k")),
    ("writer", |r| r.basic_auth("writer", PASSWORD).header("X-ClickHouse-Quota", "k")),
    ("odd", |r| r.basic_auth("odd", ODD_PASSWORD)),
    ("odd", |r| r.params(&[("user", "odd"), ("password", ODD_PASSWORD)])),
    ("member", |r| r.basic_auth("member", PASSWORD).param("role", "writing")),
];

/// Versions differ on an empty name, and on whether the URL or a header counts.
const DISPUTED: [Form; 5] = [
    |r| r.basic_auth("", ""),
    |r| r.param("user", ""),
    |r| r.param("password", "").basic_auth("writer", "wrong"),
    |r| r.params(&[("user", "writer"), ("password", PASSWORD)]).basic_auth("a", "b"),
    |r| r.param("user", "writer").basic_auth("writer", PASSWORD),
];

const REFUSED: [Form; 15] = [
    |r| r.basic_auth("writer", "wrong"),
    |r| r.basic_auth("writer", ""),
    |r| r.basic_auth("default", "wrong"),
    |r| r.basic_auth("nobody", PASSWORD),
    |r| r.header(USER, "writer"),
    |r| r.header(USER, "writer").header(KEY, "wrong").header(KEY, PASSWORD),
    |r| r.header(USER, "writer").header(KEY, PASSWORD).basic_auth("writer", PASSWORD),
    |r| r.header(USER, "writer").header(KEY, PASSWORD).param("user", "writer"),
    |r| r.params(&[("user", "writer"), ("password", "wrong")]),
    |r| r.params(&[("user", "writer"), ("password", "wrong"), ("password", PASSWORD)]),
    |r| r.header("Authorization", "Bearer a.b.c"),
    |r| r.header("Authorization", "Basic ???"),
    |r| r.basic_auth("member", PASSWORD).param("role", "reading"),
    |r| r.basic_auth("member", PASSWORD).param("role", "unknown"),
    |r| r.basic_auth("writer", PASSWORD).params(&[("session_id", "gone"), ("session_check", "1")]),
];

#[test]
fn every_form_of_both_wires_gets_clickhouses_verdict() {
    let role = |name, privilege| {
        format!("<{name}><grants><query>GRANT {privilege} ON *.*</query></grants></{name}>")
    };
    let odd = format!("<odd><password>{}</password></odd>", ODD_PASSWORD.replace('&', "&amp;"));
    let server = ClickHouse::builder()
        .server_xml("<auth_use_forwarded_address>1</auth_use_forwarded_address>")
        .roles_xml(&(role("writing", "INSERT, SELECT") + &role("reading", "SELECT")))
        .users_xml(&(user("writer", WRITES, "") + &odd))
        .users_xml(&user("member", &["GRANT writing", "GRANT reading"], ""))
        .users_xml(&user("far", WRITES, "<networks><ip>192.0.2.1</ip></networks>"));
    let twins = twins(server, "");
    for table in TABLES {
        // The second round meets warm caches.
        let batched: u64 = (0..2).map(|_| over_http(&twins, table) + natively(&twins, table)).sum();
        assert_eq!(twins.same_rows(table) as u64, batched);
        assert_eq!(twins.count("weir_inserts_total", table), batched);
    }
    each_form_reads_its_users_writes(&twins);
    a_session_keeps_its_role(&twins);
    a_claim_of_origin_gains_nothing(&twins);
    what_cannot_be_relayed_is_named(&twins);
}

fn over_http(twins: &Twins, table: &str) -> u64 {
    for (_, form) in ACCEPTED {
        let request = form(one_row(table));
        assert_eq!(twins.agree(&request), None, "{request:?}");
    }
    for form in REFUSED {
        let request = form(one_row(table));
        let [direct, behind] = twins.send(&request);
        assert_eq!(verdict(&behind), verdict(&direct), "{request:?}\n{}", behind.text());
        assert_ne!(direct.status, 200, "{request:?}");
        assert_eq!(behind.header("WWW-Authenticate"), direct.header("WWW-Authenticate"));
    }
    let accepted =
        DISPUTED.iter().filter(|form| twins.agree(&form(one_row(table))).is_none()).count();
    (ACCEPTED.len() + accepted) as u64
}

fn natively(twins: &Twins, table: &str) -> u64 {
    let (writer, reader) = (Login::of("writer", PASSWORD), Login::of("reader", "reader-secret"));
    let logins = [
        (Login::of("default", ""), None),
        (writer, None),
        (Login { quota_key: "k", ..writer }, None),
        (Login::of("odd", ODD_PASSWORD), None),
        (Login::of("member", PASSWORD), None),
        (Login::of("writer", "wrong"), Some(516)),
        (Login::of("writer", ""), Some(516)),
        (Login::of("nobody", PASSWORD), Some(516)),
        (Login::of("far", PASSWORD), Some(516)),
        (Login { initial_user: Some("default"), ..reader }, Some(164)),
    ];
    for (login, code) in logins {
        assert_eq!(agree_natively(twins, login, table), code, "{login:?}");
    }
    let nameless = agree_natively(twins, Login::of("", ""), table);
    logins.iter().map(|(_, code)| code).chain([&nameless]).filter(|code| code.is_none()).count()
        as u64
}

fn each_form_reads_its_users_writes(twins: &Twins) {
    for (user, form) in ACCEPTED {
        assert_eq!(twins.agree(&form(one_row("t"))), None);
        let password =
            [("default", ""), ("odd", ODD_PASSWORD)].into_iter().find(|login| login.0 == user);
        let read = sql("SELECT count() FROM t")
            .basic_auth(user, password.map_or(PASSWORD, |login| login.1));
        let [direct, behind] = twins.send(&read).map(|reply| reply.into_result().unwrap().text());
        assert_eq!(behind, direct, "{:?}", form(sql("")));
    }
}

fn a_session_keeps_its_role(twins: &Twins) {
    let in_session = |request: Request, database| {
        request
            .basic_auth("member", PASSWORD)
            .params(&[("session_id", database), ("database", database)])
    };
    let both = |request: Request| {
        let direct = twins.bed.server.send(&in_session(request.clone(), "direct"));
        assert_eq!(verdict(&twins.weir.send(&in_session(request, "behind"))), verdict(&direct));
        direct.exception_code()
    };
    let mut client =
        Login::of("member", PASSWORD).connect(twins.weir.native_port(), "behind").unwrap();
    for (role, code) in [("writing", None), ("reading", Some(497)), ("writing", None)] {
        assert_eq!(both(sql(format!("SET ROLE {role}"))), None);
        client.run(&format!("SET ROLE {role}")).unwrap();
        for table in TABLES {
            assert_eq!(both(one_row(table)), code);
            assert_eq!(client.insert(table, 0, "").err().map(|error| error.code.0), code);
        }
    }
}

fn a_claim_of_origin_gains_nothing(twins: &Twins) {
    for request in [one_row("t"), one_row("u"), sql("SELECT 1")] {
        let request = request.basic_auth("far", PASSWORD).header("X-Forwarded-For", "192.0.2.1");
        let [direct, behind] = twins.send(&request);
        assert_eq!(verdict(&direct), (200, None), "the server believes the header");
        assert_eq!(verdict(&behind), (403, Some(516)));
    }
}

fn what_cannot_be_relayed_is_named(twins: &Twins) {
    for (name, value, form) in [
        ("X-ClickHouse-SSL-Certificate-Auth", "on", "client certificate"),
        ("Authorization", "Negotiate YQ==", "Kerberos"),
    ] {
        for request in [one_row("t"), one_row("u"), sql("SELECT 1")] {
            let reply = twins.weir.send(&request.header(USER, "default").header(name, value));
            assert_eq!(verdict(&reply), (403, Some(516)));
            assert!(
                reply.text().contains(&format!("{form} cannot be relayed")),
                "{}",
                reply.text()
            );
        }
    }
    for (user, form) in [
        (" SSH KEY AUTHENTICATION writer", "SSH key"),
        (" JWT AUTHENTICATION ", "JWT"),
        (" INTERSERVER SECRET ", "inter-server secret"),
    ] {
        let refusal =
            Login::of(user, "").insert((twins.weir.native_port(), ""), "t", 0).unwrap_err();
        assert!(refusal.code.0 == 516 && refusal.message.contains(form), "{refusal}");
    }
}
