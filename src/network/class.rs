//! Converts a classifier's outputs to a class index.

/// The predicted class for one row of `outputs`: the index of the first maximum, or for a single output, 1 if it is
/// positive and otherwise 0.
#[doc(alias = "argmax")]
pub fn select_class<T: Copy + Into<f64>>(outputs: &[T]) -> usize {
    let get_output = |class: usize| outputs[class].into();
    match outputs.len() {
        1 => usize::from(get_output(0) > 0.0),
        count => (1..count).fold(0, |best, class| {
            if get_output(class) > get_output(best) {
                class
            } else {
                best
            }
        }),
    }
}
