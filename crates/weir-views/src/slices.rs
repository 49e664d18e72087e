//! Cuts a report into slices that are compared one at a time, and tells which of them may hold
//! history: sums of rows that the table no longer has.

use std::collections::BTreeSet;

use weir_formats::sql::clauses::elements;
use weir_formats::sql::printed::References;
use weir_upstream::{Error, TableName, quote_text};

use crate::groups::{Filter, Groups, Target};
use crate::history::History;
use crate::lineage::Lineage;
use crate::server::Server;
use crate::sql::{External, texts};
use crate::upkeep::Upkeep;

/// Which parts of the reports to look at. A report without a date is read whole for any `days`.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Today and the days before it, by the report's own date column. Later days count too.
    pub days: Option<u32>,
    /// Also all that these partitions of the table feed, by id.
    pub partitions: Vec<String>,
}

pub(crate) struct Slice {
    /// The day or the partition. Empty for the whole report.
    pub label: String,
    pub filter: Filter,
    pub history: History,
}

#[derive(Default)]
pub(crate) struct Slices {
    pub list: Vec<Slice>,
    /// How many of the report's days lie outside the scope.
    pub skipped: usize,
    is_dated: bool,
    /// Whether the report begins earlier than its table.
    outlives_source: bool,
}

/// The slices of the last days, of some rows of the root, and of some groups.
#[derive(Clone, Copy, Default)]
struct Choice<'a> {
    days: Option<u32>,
    feeding: Option<&'a str>,
    groups: Option<&'a Groups>,
}

/// What a report is cut by.
struct Axis {
    expression: String,
    type_name: String,
    is_date: bool,
}

impl Lineage {
    /// The slices of each of `reports`. `also` has further rows of the root whose slices count.
    pub(crate) async fn slices(
        &self,
        server: &Server,
        reports: &[TableName],
        scope: &Scope,
        also: Option<&str>,
    ) -> Result<Vec<Slices>, Error> {
        let (stored, ids) = (self.stored_rows(&self.root), texts(&scope.partitions));
        let named = (!ids.is_empty()).then(|| format!("{stored} WHERE _partition_id IN ({ids})"));
        let feeding = crate::sql::union(named.into_iter().chain(also.map(str::to_owned)));
        let mut all = Vec::new();
        for name in reports {
            all.push(
                Target::new(self, name)
                    .slices(
                        server,
                        Choice { days: scope.days, feeding: feeding.as_deref(), groups: None },
                    )
                    .await?,
            );
        }
        // Totals over all time have history if a report by date has.
        if all.iter().any(|slices| slices.outlives_source) {
            let undated = all.iter_mut().filter(|slices| !slices.is_dated);
            for slice in undated.flat_map(|slices| &mut slices.list) {
                slice.history = slice.history.max(History::Likely);
            }
        }
        Ok(all)
    }
}

impl Target<'_> {
    /// The worst among the slices of these groups.
    pub(crate) async fn history_of(
        &self,
        server: &Server,
        groups: &Groups,
    ) -> Result<History, Error> {
        let (lineage, mut worst) = (self.lineage, History::None);
        let exact = lineage.reports().into_iter().filter(|report| report.upkeep == Upkeep::Exact);
        for report in exact {
            let target = Target::new(lineage, &report.name);
            let own = (report.name == *self.name).then_some(groups);
            let slices = target.slices(server, Choice { groups: own, ..Choice::default() }).await?;
            if own.is_some() {
                worst = slices.list.iter().map(|slice| slice.history).fold(worst, History::max);
            } else if slices.outlives_source
                && !self.axis(server).await?.is_some_and(|axis| axis.is_date)
            {
                worst = worst.max(History::Likely);
            }
        }
        Ok(worst)
    }

    async fn slices(&self, server: &Server, choice: Choice<'_>) -> Result<Slices, Error> {
        let (lineage, Choice { days, feeding, groups }) = (self.lineage, choice);
        let Some(axis) = self.axis(server).await? else {
            let history = self.history(server, None, false).await?;
            let list =
                vec![Slice { label: String::new(), filter: Filter::plain("1".into()), history }];
            return Ok(Slices { list, ..Slices::default() });
        };
        let stored = lineage.recomputed(self.name, &lineage.stored_rows(&lineage.root));
        let present = axis.values(server, &self.rows_in(self.name), "1").await?;
        let span = if axis.is_date && self.rounds_dates() {
            axis.span(server, &self.rows_in(self.name)).await?
        } else {
            1
        };
        let mut chosen = BTreeSet::new();
        if let Some(rows) = feeding.and_then(|rows| lineage.arriving(self.name, rows, false)) {
            chosen = axis.values(server, &rows, "1").await?;
        }
        if let Some(Filter { condition, tables }) = groups.map(|groups| self.within(groups)) {
            let from = format!(
                "FROM (SELECT DISTINCT identity({}) AS _weir_value FROM ({stored}) WHERE {condition})",
                axis.expression
            );
            chosen.extend(server.texts(["_weir_value"], &from, &tables).await?.concat());
        }
        if let Some(days) = days {
            let recent = match axis.is_date {
                true => format!(
                    "{} > toDate(greatest(toInt64(today()) - {days} - {span} + 1, 0))",
                    axis.expression
                ),
                false => "1".into(),
            };
            chosen.extend(axis.values(server, &self.rows_in(self.name), &recent).await?);
            chosen.extend(axis.values(server, &stored, &recent).await?);
        }
        let before = |value: &String| present.range::<String, _>(..value).next_back();
        let probed = chosen.iter().flat_map(|value| [Some(value), before(value)]);
        let probed = BTreeSet::from_iter(probed.chain([present.first()]).flatten());
        let held = axis.values(server, &stored, &axis.is_among(probed)).await?;

        let inside = self.history(server, axis.is_date.then_some(span), false).await?;
        let at_edge = self.history(server, axis.is_date.then_some(span), true).await?;
        let slice = |value: &String| Slice {
            label: value.clone(),
            filter: Filter::plain(axis.is_among([value])),
            history: match before(value).map(|earlier| held.contains(earlier)) {
                _ if !held.contains(value) => History::Certain,
                Some(true) => inside,
                Some(false) if span > 1 || !axis.is_date => History::Likely,
                _ => at_edge,
            },
        };
        Ok(Slices {
            list: chosen.iter().map(slice).collect(),
            skipped: present.difference(&chosen).count(),
            is_dated: axis.is_date,
            outlives_source: present.first().is_some_and(|first| !held.contains(first)),
        })
    }

    /// Whether a date in the report may stand for several days.
    fn rounds_dates(&self) -> bool {
        const ROUNDING: [&str; 8] = [
            "tomonday",
            "ofweek",
            "ofmonth",
            "ofquarter",
            "year",
            "ofinterval",
            "trunc",
            "makedate",
        ];
        let tables = self.lineage.ancestors(self.name).into_iter().chain([self.name]);
        let texts = tables.flat_map(|table| self.lineage.writers(table)).map(|view| &view.text);
        let mut functions =
            texts.chain(&self.elements).flat_map(|text| References::of(text).functions);
        functions.any(|name| ROUNDING.iter().any(|end| name.ends_with(end)))
    }

    /// The first date among the groups' values, or else the first number of the partition key.
    async fn axis(&self, server: &Server) -> Result<Option<Axis>, Error> {
        let no_rows = format!("{} LIMIT 0", self.rows_in(self.name));
        let header = self.groups_of(server, &no_rows, &External::new()).await?.0;
        let mut typed =
            self.elements.iter().zip(header.fields.iter().map(|field| &field.type_name));
        if let Some((date, _)) = typed.clone().find(|(_, type_name)| type_name.starts_with("Date"))
        {
            return Ok(Some(Axis {
                expression: format!("toDate({date})"),
                type_name: "Date".into(),
                is_date: true,
            }));
        }
        let splitting = elements(&self.table.partition_key);
        let is_number =
            |type_name: &str| type_name.starts_with("UInt") || type_name.starts_with("Int");
        let found =
            typed.find(|(element, type_name)| splitting.contains(element) && is_number(type_name));
        Ok(found.map(|(element, type_name)| Axis {
            expression: element.clone(),
            type_name: type_name.clone(),
            is_date: false,
        }))
    }
}

impl Axis {
    async fn values(
        &self,
        server: &Server,
        rows: &str,
        condition: &str,
    ) -> Result<BTreeSet<String>, Error> {
        let from = format!(
            "FROM (SELECT DISTINCT identity({}) AS _weir_value FROM ({rows}) WHERE {condition})",
            self.expression
        );
        Ok(server.column("_weir_value", &from).await?.into_iter().collect())
    }

    fn is_among<'a>(&self, values: impl IntoIterator<Item = &'a String>) -> String {
        let value =
            |text: &String| format!("_CAST({}, {})", quote_text(text), quote_text(&self.type_name));
        match crate::sql::list(values, value) {
            values if values.is_empty() => "0".into(),
            values => format!("({}) IN ({values})", self.expression),
        }
    }

    /// How many days one value stands for, at most.
    async fn span(&self, server: &Server, rows: &str) -> Result<u64, Error> {
        let from =
            format!("FROM (SELECT DISTINCT identity({}) AS d FROM ({rows}))", self.expression);
        let span = "multiIf(max(toDayOfYear(d)) = 1, 366, max(toDayOfMonth(d)) = 1, 31, \
                    uniqExact(toDayOfWeek(d)) = 1 AND count() > 1, 7, 1)";
        Ok(server.number(span, &from, &External::new()).await?.max(1))
    }
}
