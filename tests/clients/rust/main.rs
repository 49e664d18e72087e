//! Drives the `clickhouse` crate through weir.
//!
//! Arguments: the case, which is also the table's name, and weir's address.

use std::env;

use anyhow::{Context, Result, ensure};
use clickhouse::sql::Identifier;
use clickhouse::{Client, Row};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Row, Serialize, Deserialize)]
struct Payment {
    id: u32,
    name: String,
    /// In hundredths.
    amount: i64,
    currency: String,
    at: u32,
    note: Option<String>,
    tags: Vec<String>,
}

fn payment(id: u32) -> Payment {
    Payment {
        id,
        name: format!("it's \"é\"\t\\{id}"),
        amount: i64::from(100 * id + 25),
        currency: "EUR".to_owned(),
        at: 1_767_225_600 + id,
        note: (id % 2 == 1).then(|| "odd".to_owned()),
        tags: vec!["a".to_owned(), id.to_string()],
    }
}

async fn insert(client: &Client, table: &str, batch: u32) -> Result<()> {
    let mut insert = client.insert::<Payment>(table).await?;
    for row in 0..100 {
        insert.write(&payment(100 * batch + row)).await?;
    }
    Ok(insert.end().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (table, address) = env::args().nth(1).zip(env::args().nth(2)).context("two arguments")?;
    // With validation the crate describes the table and sends RowBinaryWithNamesAndTypes.
    let client = Client::default()
        .with_url(format!("http://{address}"))
        .with_database("clients")
        .with_user("sink")
        .with_password("sink-secret")
        .with_validation(!table.ends_with("_unvalidated"));
    for batch in [0, 1, 2, 3, 0] {
        insert(&client, &table, batch).await?;
    }
    let error = insert(&client, "missing", 0).await.err().context("a missing table took rows")?;
    ensure!(error.to_string().contains("Code: 60."), "a missing table gave: {error}");

    let query = client.query("SELECT ?fields FROM ? ORDER BY id").bind(Identifier(&table));
    let stored = query.fetch_all::<Payment>().await?;
    ensure!(stored == Vec::from_iter((0..400).map(payment)), "the query gave {stored:?}");
    Ok(())
}
