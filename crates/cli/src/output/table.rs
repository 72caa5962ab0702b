//! Tables that fit the terminal.

use std::fmt::Display;

use comfy_table::{ColumnConstraint, ContentArrangement, presets};
use textwrap::core::display_width;

use super::Output;
use super::terminal::{one_line, width};

const GAP: u16 = 2;
/// A folded column is given this much before a spare one is kept.
const NARROWEST_FOLD: usize = 24;

/// What a column does when the terminal is too narrow.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fit {
    Whole,
    Spare,
    Folded,
}

struct Column {
    header: String,
    fit: Fit,
    cells: Vec<String>,
}

impl Column {
    fn least_width(&self) -> usize {
        let widest = self.cells.iter().map(|cell| display_width(cell)).max().unwrap_or_default();
        let widest = widest.max(self.header.len());
        if self.fit == Fit::Folded { widest.min(NARROWEST_FOLD) } else { widest }
    }
}

fn cell(value: impl Display) -> String {
    Some(one_line(&value.to_string())).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

/// A row for each item, under a header. Names and ids are never cut or folded.
pub(crate) struct Table<'a, T> {
    items: &'a [T],
    is_wide: bool,
    columns: Vec<Column>,
}

impl<'a, T> Table<'a, T> {
    pub(crate) fn of(items: &'a [T], out: Output) -> Self {
        Self { items, is_wide: out == Output::Wide, columns: Vec::new() }
    }

    fn with<V: Display>(mut self, header: &str, fit: Fit, of: impl Fn(&'a T) -> V) -> Self {
        let cells = self.items.iter().map(|item| cell(of(item))).collect();
        self.columns.push(Column { header: one_line(header), fit, cells });
        self
    }

    pub(crate) fn column<V: Display>(self, header: &str, of: impl Fn(&'a T) -> V) -> Self {
        self.with(header, Fit::Whole, of)
    }

    /// A column that is left out, the last one first, where the table would be too wide.
    pub(crate) fn spare<V: Display>(self, header: &str, of: impl Fn(&'a T) -> V) -> Self {
        self.with(header, Fit::Spare, of)
    }

    /// A column that is left out where no item has a value for it.
    pub(crate) fn if_any(self, header: &str, of: impl Fn(&'a T) -> String) -> Self {
        if self.items.iter().all(|it| of(it).is_empty()) { self } else { self.column(header, of) }
    }

    /// A column of prose, which takes several lines if it must.
    pub(crate) fn folded<V: Display>(self, header: &str, of: impl Fn(&'a T) -> V) -> Self {
        self.with(header, Fit::Folded, of)
    }

    /// A column for `-o wide`.
    pub(crate) fn wide<V: Display>(self, header: &str, of: impl Fn(&'a T) -> V) -> Self {
        if self.is_wide { self.column(header, of) } else { self }
    }

    /// Empty if there are no items.
    pub(crate) fn render(mut self) -> String {
        let needed = |columns: &[Column]| {
            let gap = usize::from(GAP);
            columns
                .iter()
                .map(|column| column.least_width() + gap)
                .sum::<usize>()
                .saturating_sub(gap)
        };
        while !self.is_wide
            && needed(&self.columns) > width().into()
            && let Some(last) = self.columns.iter().rposition(|column| column.fit == Fit::Spare)
        {
            self.columns.remove(last);
        }
        if self.items.is_empty() {
            return String::new();
        }
        let mut table = comfy_table::Table::new();
        table.set_header(self.columns.iter().map(|column| &column.header));
        for row in 0..self.items.len() {
            table.add_row(self.columns.iter().map(|column| &column.cells[row]));
        }
        let folds = self.columns.iter().map(|c| c.fit == Fit::Folded && !self.is_wide);
        // Past the terminal's width, long lines read better than a column of single letters.
        let max_width = u16::try_from(needed(&self.columns)).unwrap_or(u16::MAX).max(width());
        lay_out(table, folds, max_width)
    }
}

fn lay_out(
    mut table: comfy_table::Table,
    folds: impl Iterator<Item = bool>,
    max_width: u16,
) -> String {
    table.load_style(presets::NOTHING);
    // The last column's gap is trimmed away.
    table
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(max_width.saturating_add(GAP));
    for (column, folds) in table.column_iter_mut().zip(folds) {
        column.set_padding((0, GAP));
        if !folds {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    table.trim_fmt()
}

/// Labelled values, one to a line, as `kubectl describe` prints them.
#[derive(Default)]
pub(crate) struct Details(Vec<[String; 2]>);

impl Details {
    /// An empty fact is left out.
    pub(crate) fn with(mut self, label: &str, value: impl Display) -> Self {
        let value = one_line(&value.to_string());
        self.0.extend((!value.is_empty()).then(|| [label.into(), value]));
        self
    }

    /// A line for each value, under one label.
    pub(crate) fn with_each(self, label: &str, values: impl IntoIterator<Item: Display>) -> Self {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels.zip(values).fold(self, |facts, (label, value)| facts.with(label, value))
    }

    pub(crate) fn render(self) -> String {
        self.render_within(width())
    }

    /// Indented, under a line of text.
    pub(crate) fn under(self, headline: String) -> String {
        let facts = self.render_within(width().saturating_sub(GAP));
        format!("{headline}\n{}", textwrap::indent(&facts, "  ")).trim_end().into()
    }

    fn render_within(self, max_width: u16) -> String {
        let mut table = comfy_table::Table::new();
        table.add_rows(self.0);
        lay_out(table, [false, true].into_iter(), max_width)
    }
}

/// A table whose rows come one at a time. A column starts at its given width, and only grows.
pub(crate) struct WatchTable<const N: usize> {
    header: Option<[&'static str; N]>,
    widths: [usize; N],
}

impl<const N: usize> WatchTable<N> {
    pub(crate) fn new(columns: [(&'static str, usize); N]) -> Self {
        Self {
            header: Some(columns.map(|(name, _)| name)),
            widths: columns.map(|(_, width)| width),
        }
    }

    /// The first row comes with the header.
    pub(crate) fn row(&mut self, cells: [&dyn Display; N]) -> String {
        let cells = cells.map(cell);
        for (width, cell) in self.widths.iter_mut().zip(&cells) {
            *width = display_width(cell).max(*width);
        }
        let rows =
            self.header.take().map(|header| header.map(String::from)).into_iter().chain([cells]);
        let padded = |(cell, width): (&String, usize)| {
            cell.clone() + &" ".repeat(width.saturating_sub(display_width(cell)) + usize::from(GAP))
        };
        let line = |row: [String; N]| row.iter().zip(self.widths).map(padded).collect::<String>();
        rows.map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    }
}
