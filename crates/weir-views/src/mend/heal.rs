//! Brings one report in line with its table where a gap or a marker casts doubt on it.

use weir_upstream::Error;

use super::target::Mender;
use crate::compare::Select;
use crate::groups::Groups;
use crate::history::History;
use crate::pass::ProblemKind;
use crate::row_views::MissingRows;

impl Mender<'_> {
    pub async fn heal(&mut self, groups: &Groups, fills: bool) -> Result<(), Error> {
        let (wanted, filter) = (self.wanted(), self.target.within(groups));
        let sides = self.sides(&wanted, false);
        let found = self.target.compare(self.server, &sides, &filter, Select::Unequal).await?;
        let doubtful = Vec::from_iter(found.details.iter().filter(|group| !group.is_explained));
        if fills
            && !doubtful.is_empty()
            && doubtful.iter().all(|group| group.is_short)
            && self.may_fill(&found.groups).await?
        {
            return self.replace(&wanted, &found.groups).await;
        }
        let left = self
            .still_unexplained(&wanted, found.groups_where(|group| !group.is_explained))
            .await?;
        self.replace(&wanted, &found.groups.without(&left)).await
    }

    /// A marker names no rows. If any of its groups holds more than the table gives, the report has
    /// history, and a group that is short may have some too.
    pub async fn check(&mut self, groups: &Groups, fills: bool) -> Result<(), Error> {
        let (wanted, filter) = (self.wanted(), self.target.within(groups));
        let sides = self.target.sides(wanted.clone());
        let found = self.target.compare(self.server, &sides, &filter, Select::Different).await?;
        if fills
            && found.details.iter().all(|group| group.is_short)
            && self.may_fill(&found.groups).await?
        {
            return self.replace(&wanted, &found.groups).await;
        }
        self.note_unexplained(&found).await
    }

    /// Whether nothing hints that the table has lost rows of these groups.
    async fn may_fill(&self, groups: &Groups) -> Result<bool, Error> {
        Ok(groups.is_empty()
            || self.target.history_of(self.server, groups).await? < History::Likely)
    }

    pub async fn add_missing_rows(&mut self, rows: &str, fills: bool) -> Result<(), Error> {
        let (name, missing) =
            (self.target.name, MissingRows::new(self.target, rows, self.tables()));
        let found = missing.count(self.server).await?;
        self.groups = found.rows;
        let mut left =
            if self.target.lineage.root_table().combines_rows() { found.untraceable } else { 0 };
        if found.rows > 0 {
            self.check_root_is_still().await?;
        }
        if found.rows > 0 && fills {
            missing.insert(self.server, self.lock).await?;
            tracing::info!(report = %name, rows = found.rows, "missing rows added");
        } else {
            left += found.rows;
        }
        if left > 0 {
            self.note(
                ProblemKind::Unexplained,
                format!("{name} may lack {left} rows"),
                left as usize,
            );
        }
        Ok(())
    }
}
