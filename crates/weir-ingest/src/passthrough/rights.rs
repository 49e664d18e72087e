//! Which tables a client's statement may disturb, as ClickHouse tells it.
//!
//! The server still judges the statement. This only keeps one that it is sure to refuse from
//! breaking up batches first. Wrongly denying a right would let a statement overtake rows, so a
//! right counts as held unless it is known not to be.

use weir_catalog::Refusal;
use weir_catalog::authorization::{Caller, lists};
use weir_upstream::TableName;
use weir_wire::Code;

use super::grants::{Grants, grants_role};
use super::intent::Intent;

const RESTRICTIONS: &str = "SELECT [currentDatabase()], groupArray(name) FROM system.settings \
    WHERE (name = 'readonly' AND toString(value) != '0') \
    OR (name = 'allow_ddl' AND toString(value) = '0') \
    SETTINGS aggregate_functions_null_for_empty = 0";

const DDL: &[&str] = &["ALTER", "CREATE", "DROP", "TRUNCATE"];
const RESHAPES: &[&str] = &["ALTER", "CREATE", "DROP", "TRUNCATE", "UNDROP", "OPTIMIZE"];
const WRITES: &[&str] = &["ALTER", "CREATE", "DROP", "TRUNCATE", "UNDROP", "OPTIMIZE", "INSERT"];
/// With one of these, `remote()` can write to any table under another name.
const REACHES_OUT: &[&str] = &["REMOTE", "SOURCES", "WRITE"];

pub enum Rights {
    /// ClickHouse will refuse the statement.
    None,
    Granted {
        grants: Grants,
        /// The privileges that the statement itself calls for.
        needs: &'static [&'static str],
        reaches_out: bool,
    },
    /// The client has logged in, and that is all that can be known, or need be.
    Presumed,
}

impl Rights {
    /// Never cached: a grant may have been given a moment ago.
    pub async fn ask(caller: &mut dyn Caller, intent: &Intent<'_>) -> Result<Self, Refusal> {
        if intent.only_reads() {
            let refused = caller.select("SELECT 1", None).await.err();
            let logged_in = refused.is_none_or(|refusal| refusal.came_after_login());
            return Ok(if logged_in { Self::Presumed } else { Self::None });
        }
        match Self::read(caller, intent).await {
            Ok(rights) => Ok(rights),
            Err(refusal) if refusal.is_failed_login() => Ok(Self::None),
            // Another dialect or another format.
            Err(refusal) if is_misunderstanding(&refusal) => Ok(Self::Presumed),
            Err(refusal) if intent.is_strict() => Err(refusal),
            Err(refusal) if refusal.is_outage() && refusal.came_after_login() => Ok(Self::Presumed),
            Err(_) => Ok(Self::None),
        }
    }

    async fn read(caller: &mut dyn Caller, intent: &Intent<'_>) -> Result<Self, Refusal> {
        let Some([database, restrictions]) = lists(&caller.select(RESTRICTIONS, None).await?)
        else {
            return Ok(Self::Presumed);
        };
        let needs = intent.privileges().unwrap_or(WRITES);
        let is_barred = |restriction: &String| match restriction.as_str() {
            "readonly" => intent.verb != "BACKUP",
            _ => needs.iter().all(|word| DDL.contains(word)) && !intent.is_on_temporary_table(),
        };
        if restrictions.iter().any(is_barred) {
            return Ok(Self::None);
        }
        let Some(grants) = grants(caller).await? else { return Ok(Self::Presumed) };
        if intent.verb == "EXECUTE" && grants.anywhere(&["IMPERSONATE"]) {
            return Ok(Self::Presumed);
        }
        let names: Vec<_> = intent.outline.names.iter().chain(&database).map(|s| &**s).collect();
        let may_run = intent.into_function
            || intent.is_on_temporary_table()
            || grants.on_any_of(&names, needs)
            || (intent.outline.overflow && grants.anywhere(needs));
        let reaches_out = intent.into_function && grants.anywhere(REACHES_OUT);
        Ok(if may_run { Self::Granted { grants, needs, reaches_out } } else { Self::None })
    }

    /// Whether the statement can see or touch the table, and so should come after its rows.
    pub fn reach(&self, table: &TableName) -> bool {
        let needs = if let Self::Granted { needs, .. } = self { *needs } else { &[] };
        self.fill(table) || self.hold(table, &["SELECT"]) || self.hold(table, needs)
    }

    /// Whether it can add rows to the table.
    pub fn fill(&self, table: &TableName) -> bool {
        matches!(self, Self::Granted { reaches_out: true, .. }) || self.hold(table, WRITES)
    }

    /// Whether it can alter, empty or replace the table.
    pub fn reshape(&self, table: &TableName) -> bool {
        self.hold(table, RESHAPES)
    }

    fn hold(&self, table: &TableName, words: &[&str]) -> bool {
        match self {
            Self::None => false,
            Self::Granted { grants, .. } => grants.on(table, words),
            Self::Presumed => true,
        }
    }
}

fn is_misunderstanding(refusal: &Refusal) -> bool {
    [Code::SYNTAX_ERROR, Code::INCORRECT_DATA, Code::ACCESS_DENIED].contains(&refusal.code())
}

/// `None` if the client's privileges cannot all be listed.
async fn grants(caller: &mut dyn Caller) -> Result<Option<Grants>, Refusal> {
    let (answer, includes_roles) = match caller.select("SHOW GRANTS FINAL", None).await {
        // 24.8 has no FINAL, and lists a role without its privileges.
        Err(refusal) if refusal.code() == Code::SYNTAX_ERROR => {
            (caller.select("SHOW GRANTS", None).await?, false)
        }
        answer => (answer?, true),
    };
    let line = |row| Some(String::from_utf8_lossy(answer.columns.first()?.scalar(row)?));
    let lines: Vec<_> = (0..answer.rows()).filter_map(line).collect();
    let is_whole = includes_roles || !lines.iter().any(|line| grants_role(line));
    Ok(is_whole.then(|| Grants::new(lines.iter().map(|line| &**line))))
}
