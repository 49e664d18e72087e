//! Takes the current rows of some keys out of one report.

use weir_columns::Block;
use weir_upstream::Error;

use super::IDENTITIES;
use super::target::Mender;
use crate::compare::Select;
use crate::sql::{column_members, field_names, is_in};
use crate::swap::Spare;

impl Mender<'_> {
    /// The groups are recomputed once, into the spare table, and compared from there.
    pub async fn retract(&mut self, identities: &Block) -> Result<(), Error> {
        let Some(rows) = self.layers.arriving(&[0]) else { return Ok(()) };
        let (lineage, groups) = (self.target.lineage, self.groups_of(&rows).await?);
        if groups.is_empty() {
            return Ok(());
        }
        let corrected =
            is_in(&column_members(lineage.root_table(), field_names(identities)), IDENTITIES);
        let wanted = self.recomputed(format!(
            "SELECT * FROM ({}) WHERE NOT {corrected}",
            lineage.current_rows(self.root())
        ));
        let tables =
            [self.tables().clone(), vec![(IDENTITIES.into(), identities.clone())]].concat();
        let spare = Spare::create(self.target, self.server, self.lock).await?;
        let (staged, mut done) = (self.target.rows_in(&spare.name), Ok(()));
        for (partition, mut groups) in groups.by_partition() {
            let work = async {
                let filter = self.target.within(&groups);
                spare.fill(&wanted, &filter, &tables).await?;
                let sides = self.sides(&staged, false);
                let found =
                    self.target.compare(self.server, &sides, &filter, Select::Unexplained).await?;
                let left = self.still_unexplained(&staged, found.groups).await?;
                if !left.is_empty() {
                    groups = groups.without(&left);
                    if groups.is_empty() {
                        return Ok(());
                    }
                    spare.clear(&partition).await?;
                    spare.fill(&wanted, &self.target.within(&groups), &tables).await?;
                }
                self.finish(&spare, &partition, &groups).await
            };
            done = work.await;
            if done.is_err() {
                break;
            }
        }
        done.and(spare.remove().await)
    }
}
