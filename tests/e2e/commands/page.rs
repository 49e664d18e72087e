//! The status page, in a real browser.

use serde_json::json;
use weir_testbed::http::Request;
use weir_testbed::traffic::Topic;
use weir_testbed::{Weir, wait_until};

use super::browser::Browser;
use super::{HOSTILE_NAME, execute};
use crate::common::{Bed, WEIR, insert_all, sink_to};

const SHADOWED: &str = "[tables.'default.t']\nkey = ['n']\ndedup = 'shadow'\n";
const CHECKED: &str = "(n UInt8, CONSTRAINT small CHECK n < 9) ENGINE = MergeTree ORDER BY n";

#[test]
fn the_page_follows_weir_and_takes_no_name_for_markup() {
    let bed = Bed::new();
    bed.server.query(&format!("CREATE TABLE t {CHECKED}"));
    let weir = bed.weir(SHADOWED);
    let origin = format!("http://127.0.0.1:{}/", weir.admin_port());
    let mut browser = Browser::open(&origin);
    the_books_are_live(&mut browser, &weir);
    troubles_show_and_names_stay_text(&mut browser, &bed, &weir);
    it_fits_a_phone_and_turns_dark(&mut browser);
    assert_eq!(browser.complaints, [(); 0].map(|()| json!(null)));
    assert!(browser.requests.iter().all(|url| url.starts_with(&origin)), "{:?}", browser.requests);
    // The policy holds even if a later script forgets.
    let parsed = "try { document.body.innerHTML = '<b>'; 'parsed' } catch (error) { error.name }";
    assert_eq!(browser.evaluate(parsed), "TypeError");

    weir.kill();
    browser.await_text("#silence", "weir does not answer");
    browser.await_text("#verdict", "Not answering");
    weir.restart();
    wait_until("the page to recover", || browser.evaluate("silence.innerText") == "");

    let replica = format!("{},{}", bed.server.http_url(), bed.server.native_url());
    let discarding = Weir::start_with_arguments(WEIR, &["--discard", "--replica", &replica]);
    let url = format!("http://127.0.0.1:{}/", discarding.admin_port());
    browser.call("Page.navigate", json!({"url": url}));
    browser.await_text(".banner", "Discard mode: no row is stored");
    browser.await_text("#verdict", "Discarding rows");
}

fn the_books_are_live(browser: &mut Browser, weir: &Weir) {
    browser.await_text("#about", env!("CARGO_PKG_VERSION"));
    let groups = Topic::new(1).groups(60);
    insert_all(&sink_to(weir), &groups);
    insert_all(&sink_to(weir), &groups[..2]);
    weir.flush();
    for (figure, rows) in [("received", "1,178"), ("stored", "1,140"), ("duplicate", "38")] {
        browser.await_text(&format!(".books .{figure} dd"), rows);
    }
    browser.await_text("td", "r1");
    let has_a_peak = "document.querySelector('.rows_in polyline').getBBox().height > 0";
    wait_until("the chart to rise", || browser.evaluate(has_a_peak) == true);
}

fn troubles_show_and_names_stay_text(browser: &mut Browser, bed: &Bed, weir: &Weir) {
    bed.server.query(&format!("CREATE TABLE `{HOSTILE_NAME}` {CHECKED}"));
    execute(weir, &format!("INSERT INTO `{HOSTILE_NAME}` VALUES (9)"));
    execute(weir, r#"INSERT INTO t FORMAT JSONEachRow {"n": 1, "<img src=y>": 2}"#);
    weir.flush();
    assert_eq!(weir.admin(&Request::post("/pause").param("table", "default.events")).status, 200);
    browser.await_text("h2", "default.<img src=x onerror=alert(1)>");
    browser.await_text(".facts", "<img src=y>");
    browser.await_text(".trouble", "weir dead-letters");
    browser.await_text(".banner", "Shadow mode");
    browser.await_text(".chip", "Paused");
    assert_eq!(browser.evaluate("document.querySelectorAll('main img').length"), 0);
}

fn it_fits_a_phone_and_turns_dark(browser: &mut Browser) {
    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    let root = "document.documentElement";
    assert_eq!(browser.evaluate(&format!("{root}.scrollWidth - {root}.clientWidth")), 0);
    let [light, dark] = ["light", "dark"].map(|scheme| {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        browser.call("Emulation.setEmulatedMedia", json!({"features": features}));
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(light, dark);
}
