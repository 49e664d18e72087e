//! The tables in which a repair keeps what it changes. Each says in its comment what it is for, so
//! a later command needs nothing but the server. `proto/records.md` specifies them.

use serde::{Deserialize, Serialize};
use weir_upstream::{Error, TableInfo, TableName, quote_text};

use crate::lineage::Lineage;
use crate::server::Server;
use crate::sql::External;
use crate::swap::create_like;

const PREFIX: &str = "_weir_repair_";
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    /// It is empty, and exists until the repair is complete.
    Open,
    /// Partitions of the table, with their duplicates.
    Rows,
    /// Partitions of a report as they were, and as the repair left them.
    Before,
    After,
    /// Partitions that the report did not have.
    Created,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Comment {
    version: u32,
    id: String,
    /// Counts the times that the repair was started.
    run: u32,
    role: Role,
    /// The repaired table, and the one that this is a copy of.
    table: [String; 2],
    of: [String; 2],
}

pub(super) struct Member {
    pub name: TableName,
    pub of: TableName,
    pub role: Role,
    pub run: u32,
}

pub struct Snapshot {
    pub id: String,
    pub table: TableName,
    /// The replica that has it.
    pub server: String,
    pub(super) members: Vec<Member>,
    run: u32,
}

fn pair(table: &TableName) -> [String; 2] {
    [table.database.clone(), table.name.clone()]
}

impl Snapshot {
    pub fn new(table: &TableName, server: &Server) -> Self {
        let id = format!("{:08x}", fastrand::u32(..));
        Self { id, table: table.clone(), server: server.name.clone(), members: Vec::new(), run: 0 }
    }

    /// Those on any of the servers. Outside a `Replicated` database, each is on one replica only.
    pub async fn list(servers: &[Server]) -> Result<Vec<Self>, Error> {
        let (mut all, from) =
            (Vec::<Self>::new(), format!("FROM system.tables WHERE startsWith(name, '{PREFIX}')"));
        for server in servers {
            for [database, name, comment] in
                server.texts(["database", "name", "comment"], &from, &External::new()).await?
            {
                let Ok(Comment { version: VERSION, id, run, role, table, of }) =
                    serde_json::from_str(&comment)
                else {
                    continue;
                };
                let at = all.iter().position(|snapshot| snapshot.id == id).unwrap_or(all.len());
                if at == all.len() {
                    all.push(Self {
                        id,
                        ..Self::new(&TableName::new(&table[0], &table[1]), server)
                    });
                }
                let snapshot = &mut all[at];
                if snapshot.server == server.name {
                    snapshot.run = snapshot.run.max(run + 1);
                    snapshot.members.push(Member {
                        name: TableName { database, name },
                        of: TableName::new(&of[0], &of[1]),
                        role,
                        run,
                    });
                }
            }
        }
        Ok(all)
    }

    /// Whether its repair was cut short.
    pub fn is_open(&self) -> bool {
        self.members.iter().any(|member| member.role == Role::Open)
    }

    /// The names of the tables that hold something.
    pub fn tables(&self) -> Vec<String> {
        self.members
            .iter()
            .filter(|member| member.role != Role::Open)
            .map(|member| member.name.to_string())
            .collect()
    }

    pub(super) fn rows(&self) -> Vec<&TableName> {
        self.members
            .iter()
            .filter(|member| member.role == Role::Rows)
            .map(|member| &member.name)
            .collect()
    }

    pub(super) fn find(&self, of: &TableName, role: Role, run: u32) -> Option<&TableName> {
        let is_it = |member: &&Member| (&member.of, member.role, member.run) == (of, role, run);
        self.members.iter().find(is_it).map(|member| &member.name)
    }

    /// This run's table for a role, which is created at first use.
    pub(super) async fn table(
        &mut self,
        server: &Server,
        of: (&TableName, &TableInfo),
        role: Role,
    ) -> Result<TableName, Error> {
        if let Some(name) = self.find(of.0, role, self.run) {
            return Ok(name.clone());
        }
        let Self { id, run, .. } = self;
        let name =
            TableName::new(&of.0.database, &format!("{PREFIX}{id}_{run}_{}", self.members.len()));
        let comment = Comment {
            version: VERSION,
            id: id.clone(),
            run: *run,
            role,
            table: pair(&self.table),
            of: pair(of.0),
        };
        let comment = serde_json::to_string(&comment).expect("it has only texts and numbers");
        let (create, _) = create_like(server, &name, of, false).await?;
        server.execute(&format!("{create} COMMENT {}", quote_text(&comment)), &[]).await?;
        self.members.push(Member { name: name.clone(), of: of.0.clone(), role, run: self.run });
        Ok(name)
    }

    pub(super) async fn open(&mut self, server: &Server, lineage: &Lineage) -> Result<(), Error> {
        if !self.is_open() {
            self.table(server, (&lineage.root, lineage.root_table()), Role::Open).await?;
        }
        Ok(())
    }

    /// Links the parts of these partitions of the table, which takes no space until they change.
    pub(super) async fn keep_rows(
        &mut self,
        server: &Server,
        lineage: &Lineage,
        partitions: &[String],
    ) -> Result<(), Error> {
        let root = &lineage.root;
        for id in partitions {
            let rows = self.table(server, (root, lineage.root_table()), Role::Rows).await?;
            let sql = format!(
                "ALTER TABLE {} ATTACH PARTITION ID {} FROM {}",
                rows.quoted(),
                quote_text(id),
                root.quoted()
            );
            server.execute(&sql, &[]).await?;
        }
        Ok(())
    }

    pub(super) async fn close(&mut self, server: &Server) -> Result<(), Error> {
        self.drop_where(server, |role| role == Role::Open).await
    }

    /// After this the repair cannot be undone.
    pub async fn discard(&mut self, server: &Server) -> Result<(), Error> {
        self.drop_where(server, |_| true).await
    }

    /// A `Before` goes first, since an undo that finds one relies on its `After`.
    async fn drop_where(
        &mut self,
        server: &Server,
        is_meant: impl Fn(Role) -> bool,
    ) -> Result<(), Error> {
        self.members.sort_by_key(|member| member.role != Role::Before);
        while let Some(at) = self.members.iter().position(|member| is_meant(member.role)) {
            let sql = format!("DROP TABLE IF EXISTS {} SYNC", self.members[at].name.quoted());
            server.execute(&sql, &[("max_table_size_to_drop", "0")]).await?;
            self.members.remove(at);
        }
        Ok(())
    }
}
