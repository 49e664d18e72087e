//! Whether weir's own account can deliver what a client wants to insert.

use weir_upstream::{ClientContext, Error, Session, TableName, quote_name};
use weir_wire::{Code, Exception};

use super::account_cache::AccountReader;
use super::fallback::{Fallback, FallbackReason};
use super::profile::context_clause;
use super::row_rights::RowRights;
use super::verdict::{unless_refused, verdict};
use crate::key::Destination;

/// Each with a column that delivery reads. Only replicated tables need the last.
const SYSTEM_TABLES: [(&str, &str); 3] =
    [("processes", "query_id"), ("parts", "active"), ("replicas", "is_readonly")];
/// A read-only profile, an unknown setting, a setting's constraint.
const SETTING_CODES: [Code; 3] =
    [Code::READONLY, Code::UNKNOWN_SETTING, Code::SETTING_CONSTRAINT_VIOLATION];
/// What follows this in ClickHouse's refusal is the privilege that is missing.
const BEFORE_PRIVILEGE: &str = "necessary to have the grant ";

/// What delivery will do with one kind of INSERT.
pub struct Delivery<'a> {
    pub account: &'a str,
    pub destination: &'a Destination,
    pub columns: Vec<String>,
    pub client: &'a ClientContext,
    pub rights: &'a RowRights,
}

impl Delivery<'_> {
    /// Tries each step without rows. Errors other than of rights are for delivery to wait out.
    pub async fn fallback(
        &self,
        session: &mut dyn Session,
        reader: AccountReader<'_>,
    ) -> Result<Option<Fallback>, Error> {
        // A server may hang up without a word on a query that brings a forbidden setting.
        let inserted = async {
            reader.select(session, &format!("SELECT 1{}", context_clause(self.client))).await?;
            session.try_insert(&self.destination.name, &self.columns, self.client).await
        };
        let inserted = inserted.await;
        match verdict(inserted, session).await? {
            Err(why) if why.code == Code::ACCESS_DENIED => {
                // The server names one privilege at a time, and only for some columns.
                let is_elsewhere =
                    |privilege: &&str| !privilege.ends_with(&on_table("", &self.destination.name));
                return Ok(Some(match privilege(&why).filter(is_elsewhere) {
                    Some(privilege) => self.lacks(privilege),
                    None => no_access(self.account, &self.destination.name),
                }));
            }
            Err(why) if SETTING_CODES.contains(&why.code) => {
                let detail =
                    format!("its own account cannot write with the settings: {}", why.message);
                return Ok(Some(Fallback::new(FallbackReason::Account, detail)));
            }
            _ => {}
        }
        for (sql, grant) in self.reads() {
            let rows = reader.select(session, &sql).await;
            if let Err(why) = verdict(rows, session).await?
                && why.code == Code::ACCESS_DENIED
            {
                let grant = grant.as_deref().or(privilege(&why)).unwrap_or(&why.message);
                return Ok(Some(self.lacks(grant)));
            }
        }
        Ok(None)
    }

    /// Queries that need what delivery needs, each with that privilege where it is known.
    fn reads(&self) -> Vec<(String, Option<String>)> {
        let Destination { name, table, store } = self.destination;
        let (mut reads, mut needed) = (Vec::new(), SYSTEM_TABLES.len() - 1);
        for (name, table) in
            [(name, table)].into_iter().chain(store.iter().map(|it| (&it.name, &it.table)))
        {
            let stored = table.columns.iter().filter(|column| column.default.is_stored());
            let stored = Vec::from_iter(stored.map(|column| quote_name(&column.name))).join(", ");
            let lookup = format!("SELECT ignore({stored}) FROM {} LIMIT 0", name.quoted());
            reads.push((lookup, Some(on_table("SELECT", name))));
            reads.push((
                format!("DESCRIBE TABLE {}", name.quoted()),
                Some(on_table("SHOW COLUMNS", name)),
            ));
            needed += usize::from(table.is_replicated());
        }
        reads.extend(SYSTEM_TABLES[..needed].iter().map(|(table, column)| {
            let sql = format!("SELECT {column} FROM system.{table} LIMIT 0");
            (sql, Some(format!("SELECT ON system.{table}")))
        }));
        reads.extend(self.rights.queries().map(|sql| (sql.to_owned(), None)));
        reads
    }

    fn lacks(&self, privilege: &str) -> Fallback {
        missing_grant(self.account, privilege)
    }
}

/// For a table that the client may insert into, and weir's account may not.
pub fn no_access(account: &str, table: &TableName) -> Fallback {
    missing_grant(account, &format!("INSERT, SELECT ON {}", spell(table)))
}

fn on_table(privilege: &str, table: &TableName) -> String {
    format!("{privilege} ON {}", spell(table))
}

fn missing_grant(account: &str, privilege: &str) -> Fallback {
    let account = plain_or_quoted(account);
    Fallback::new(
        FallbackReason::Account,
        format!("its own account needs GRANT {privilege} TO {account}"),
    )
}

fn privilege(refusal: &Exception) -> Option<&str> {
    let (_, rest) = refusal.message.split_once(BEFORE_PRIVILEGE)?;
    Some(rest.split(". ").next()?.split(": ").next()?.trim_end_matches('.'))
}

fn spell(table: &TableName) -> String {
    format!("{}.{}", plain_or_quoted(&table.database), plain_or_quoted(&table.name))
}

fn plain_or_quoted(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain { name.to_owned() } else { quote_name(name) }
}

/// Whether the account may be missing views of the database's tables. Recent servers do not even
/// list a view that an account may not see. One that has no `CHECK GRANT` lists them all.
pub async fn may_miss_views(
    session: &mut dyn Session,
    reader: AccountReader<'_>,
    database: &str,
) -> Result<bool, Error> {
    let sql = format!("CHECK GRANT SHOW TABLES ON {}.*", quote_name(database));
    let answer = reader.select(session, &sql).await;
    let answer = unless_refused(answer, session).await?.filter(|answer| answer.rows() == 1);
    Ok(answer.is_some_and(|answer| answer.columns[0].integer(0, false) == Some(0)))
}
