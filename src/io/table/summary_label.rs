//! Recognizes the label of a summary row.

const TOTAL_LABELS: &str =
    "total totals subtotal sum gesamt summe somme totale totaal итого 合计 合計";
const STATISTIC_LABELS: &str = "mean average avg median min minimum max maximum count std stdev \
                                sd variance summary overall mittelwert moyenne promedio";
const MAX_LABEL_WORDS: usize = 3;

/// Whether `cell` is a label such as `Total`, `Grand total:` or `Mean`.
pub(super) fn is_summary_label(cell: &str) -> bool {
    is_total_label(cell) || has_word(cell, STATISTIC_LABELS)
}

pub(super) fn is_total_label(cell: &str) -> bool {
    has_word(cell, TOTAL_LABELS)
}

fn has_word(cell: &str, labels: &str) -> bool {
    let cell = cell.to_lowercase();
    let words = cell
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.clone().count() <= MAX_LABEL_WORDS
        && words
            .into_iter()
            .any(|word| labels.split(' ').any(|label| label == word))
}
