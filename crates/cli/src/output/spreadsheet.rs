//! CSV that is safe to open in a spreadsheet.

use anyhow::Result;

/// A spreadsheet runs a cell that starts with one of these. Some take the wide forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A name that could be a formula gets an apostrophe in front. So does one that has it already, so
/// that no two names come out alike.
fn inert(name: &str) -> String {
    let is_risky = name.starts_with('\'') || name.trim_start().starts_with(FORMULA_STARTS);
    format!("{}{name}", if is_risky { "'" } else { "" })
}

/// Each row has names, and then figures. Every cell is quoted, since a spreadsheet may be set to
/// split at semicolons too.
pub(crate) fn csv<'a>(
    header: &[String],
    rows: impl Iterator<Item = (Vec<&'a str>, Vec<f64>)>,
) -> Result<String> {
    let mut writer =
        ::csv::WriterBuilder::new().quote_style(::csv::QuoteStyle::Always).from_writer(Vec::new());
    writer.write_record(header.iter().map(|name| inert(name)))?;
    for (names, figures) in rows {
        let figures = figures.iter().map(|figure| format!("{figure:.6}"));
        writer.write_record(names.into_iter().map(inert).chain(figures))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?.trim_end_matches('\n').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_becomes_a_formula_or_another_cell() {
        let names = ["=1+1", " @SUM(A1)", "+x", "-x", "＝1", "'=1", "a,\"b\";=c", "shop", ""];
        let header = ["name".into(), "hours".into()];
        let text = csv(&header, names.iter().map(|name| (vec![*name], vec![1e-7 + 1.5]))).unwrap();
        let mut reader = ::csv::Reader::from_reader(text.as_bytes());
        let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
        assert_eq!(
            Vec::from_iter(rows.iter().map(|row| &row[0])),
            ["'=1+1", "' @SUM(A1)", "'+x", "'-x", "'＝1", "''=1", "a,\"b\";=c", "shop", ""]
        );
        assert!(rows.iter().all(|row| &row[1] == "1.500000"));
    }
}
