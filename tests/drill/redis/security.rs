//! What an operator is told when TLS or the login is set up wrongly.

use super::*;

#[test]
fn each_mistake_is_named_and_the_rows_wait_until_it_is_mended() {
    let (bed, trust, stranger) = (Bed::new(), Trust::new(), Trust::new());
    let redis =
        trust.server().line(&user("")).line(&user("-append").replacen("weir", "mute", 1)).start();
    let elsewhere = trust.authority.issue_for("elsewhere", "DNS:redis.example");
    let misnamed = Redis::builder().tls(&trust.authority, &elsewhere).start();
    let (url, right) = (redis.weir_config(), trust.weir_config());
    let plain = |port: u16| format!("[redis]\nurl = \"redis://weir:pa55-not@127.0.0.1:{port}\"\n");
    let mistakes = [
        (url.clone() + &trust.identity(), "no trusted authority"),
        (url.clone() + &stranger.weir_config(), "no trusted authority"),
        (misnamed.weir_config() + &right, "is for another name"),
        (url.clone() + &trust.ca_file(), "client certificate"),
        (url.clone() + &right.replace(PASSWORD, "pa55-not"), "check `user` and `password`"),
        (url.clone() + &right.replace("\"weir\"", "\"mute\""), "ACL lacks"),
        (plain(redis.port()), "check `user` and `password`"),
        (plain(redis.public_port()), "rediss://"),
    ];
    let weir = bed.weir(&[&url, &right, BRISK, KEYED]);
    let config = std::fs::read_to_string(weir.config_file()).unwrap();
    let restart_with = |section: &str| {
        std::fs::write(weir.config_file(), config.replace(&(url.clone() + &right), section))
            .unwrap();
        weir.restart();
    };
    let mut sent = 0;
    for (section, hint) in mistakes {
        weir.kill();
        let logged = weir.log().len();
        restart_with(&section);
        wait_until(hint, || {
            insert(&weir, [sent]);
            sent += 1;
            weir.log()[logged..].contains(hint)
        });
        assert_discreet(&weir);
    }

    let password_file = weir.config_file().with_file_name("password");
    std::fs::write(&password_file, format!("{PASSWORD}\n")).unwrap();
    let from_file = format!("password_file = {password_file:?}");
    restart_with(&(url.clone() + &right.replace(&format!("password = {PASSWORD:?}"), &from_file)));
    flush_patiently(&weir);
    bed.assert_holds(0..sent);
    drop(weir);

    // Without `ca_file` the system's authorities count, which this variable names.
    let (ca_file, section) = (trust.authority.ca_file(), url + &trust.identity());
    let environment = [("SSL_CERT_FILE", ca_file.as_os_str())];
    let weir = Weir::start_with_environment(WEIR, &bed.config(&[&section, KEYED]), &environment);
    insert(&weir, 0..sent + 1);
    flush_locally(&weir);
    bed.assert_holds(0..sent + 1);
}
