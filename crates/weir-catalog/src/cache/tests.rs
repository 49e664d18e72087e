use std::future::{pending, ready};

use tokio::time::{advance, sleep};
use weir_wire::Code;

use super::eviction::BYTES_MAX;
use super::usage::ENTRY_BYTES_MIN;
use super::*;

const GRACE: Duration = Duration::from_secs(900);
const DOWN: Result<usize, Code> = Err(Code::NETWORK_ERROR);
const DENIED: Result<usize, Code> = Err(Code::ACCESS_DENIED);

/// A cache whose answers are their own weights.
fn cache() -> Cache<usize> {
    Cache::weighed(GRACE, |bytes| *bytes)
}

async fn ask(
    cache: &Cache<usize>,
    user: &str,
    question: usize,
    answer: impl Future<Output = Result<usize, Code>>,
    is_up: bool,
) -> Result<usize, Code> {
    let key = KeyBuilder::default().add(user).add(question.to_le_bytes()).finish();
    let ask = async { answer.await.map_err(|code| Refusal::new(code, "no")) };
    let got = cache.get_for(key, user, |_, _| true, ask, |_| ready(is_up)).await;
    got.map(|value| *value).map_err(|refusal| refusal.code())
}

async fn get(cache: &Cache<usize>, answer: Result<usize, Code>) -> Result<usize, Code> {
    ask(cache, "sink", 0, ready(answer), false).await
}

#[tokio::test(start_paused = true)]
async fn a_refusal_ends_a_cached_answer_for_good() {
    let cache = cache();
    assert_eq!(get(&cache, Ok(1)).await, Ok(1));
    assert_eq!(get(&cache, DENIED).await, Ok(1));
    advance(FRESH).await;
    assert_eq!(get(&cache, DENIED).await, DENIED);
    assert_eq!(get(&cache, DOWN).await, DOWN);
}

#[tokio::test(start_paused = true)]
async fn an_answer_outlasts_an_outage_until_the_grace_ends() {
    let cache = cache();
    assert_eq!(get(&cache, Ok(1)).await, Ok(1));
    for _ in 0..4 {
        advance(Duration::from_secs(100)).await;
        assert_eq!(get(&cache, DOWN).await, Ok(1));
        advance(Duration::from_secs(100)).await;
        assert_eq!(ask(&cache, "sink", 0, pending(), false).await, Ok(1));
    }
    advance(Duration::from_secs(100)).await;
    assert_eq!(get(&cache, DOWN).await, DOWN);
    assert_eq!(get(&cache, Ok(2)).await, Ok(2));
}

#[tokio::test(start_paused = true)]
async fn while_a_replica_is_up_no_answer_outlasts_its_thirty_seconds() {
    let (cache, too_many_queries) = (cache(), Err(Code(202)));
    let get_while_up = |answer| ask(&cache, "sink", 0, ready(answer), true);
    assert_eq!(get_while_up(Ok(1)).await, Ok(1));
    advance(FRESH - Duration::from_millis(1)).await;
    assert_eq!(get_while_up(too_many_queries).await, Ok(1));
    advance(Duration::from_millis(1)).await;
    assert_eq!(get_while_up(too_many_queries).await, too_many_queries);
    assert_eq!(get(&cache, DOWN).await, Ok(1), "a real outage still finds it");

    advance(OUTAGE_RETRY).await;
    let slow = sleep(PATIENCE * 10).map(|()| DENIED);
    assert_eq!(ask(&cache, "sink", 0, slow, true).await, DENIED);
}

#[tokio::test(start_paused = true)]
async fn refused_and_abandoned_questions_leave_nothing() {
    let cache = cache();
    for question in 0..100 {
        assert_eq!(ask(&cache, "nobody", question, ready(DENIED), true).await, DENIED);
        assert_eq!(ask(&cache, "nobody", question, ready(DOWN), true).await, DOWN);
        assert!(timeout(PATIENCE, ask(&cache, "nobody", question, pending(), true)).await.is_err());
    }
    assert_eq!(cache.slots.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn made_up_questions_push_out_neither_another_user_nor_an_answer_in_use() {
    let (cache, bytes) = (cache(), 16 * ENTRY_BYTES_MIN);
    assert_eq!(ask(&cache, "other", 0, ready(Ok(bytes)), true).await, Ok(bytes));
    for _ in 0..10 {
        assert_eq!(ask(&cache, "sink", 0, ready(Ok(bytes)), true).await, Ok(bytes));
    }
    for question in 1..3 * BYTES_MAX / bytes {
        advance(Duration::from_millis(1)).await;
        assert_eq!(ask(&cache, "sink", question, ready(Ok(bytes)), true).await, Ok(bytes));
        assert!(cache.slots.len() <= BYTES_MAX / bytes);
    }
    for kept in ["other", "sink"] {
        assert_eq!(ask(&cache, kept, 0, ready(DENIED), true).await, Ok(bytes));
    }
    assert_eq!(ask(&cache, "sink", 1, ready(DENIED), true).await, DENIED);
}

#[test]
fn parts_cannot_run_into_each_other() {
    let key =
        |parts: &[&[u8]]| parts.iter().fold(&mut KeyBuilder::default(), KeyBuilder::add).finish();
    assert_ne!(key(&[b"ab", b"c"]), key(&[b"a", b"bc"]));
    assert_ne!(key(&[&[0; 256]]), key(&[&[0; 255], b""]));
}
