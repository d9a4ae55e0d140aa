//! End-to-end tests of `adaline train`, `apply` and `demo`.
#![cfg(feature = "cli")]

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use adaline::Weights;
use adaline::reproduce::{Response, SavedFilter};
use tempfile::TempDir;

const TREES: &str = include_str!("../samples/tables/trees.csv");
const NEW_TREES: &str = include_str!("../samples/tables/new-trees.csv");
const SPECIES: [&str; 3] = ["oak", "pine", "silver birch"];

struct TestDirectory(TempDir);

impl TestDirectory {
    fn with_files(files: &[(&str, &str)]) -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        files
            .iter()
            .for_each(|(name, text)| fs::write(directory.0.path().join(name), text).unwrap());
        directory
    }

    fn create_command(&self, arguments: &str) -> Command {
        let mut create_command = Command::new(env!("CARGO_BIN_EXE_adaline"));
        create_command
            .args(arguments.split(' '))
            .current_dir(&self.0);
        create_command
    }

    /// Returns standard output, or the one-line error message.
    fn run(&self, arguments: &str) -> Result<String, String> {
        let output = self.create_command(arguments).output().unwrap();
        if output.status.success() {
            return Ok(String::from_utf8(output.stdout).unwrap());
        }
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), error.lines().count()),
            (Some(1), 1),
            "{error}"
        );
        Err(error)
    }

    fn get_predictions(&self, arguments: &str) -> Vec<String> {
        self.run(arguments)
            .unwrap()
            .lines()
            .skip(1)
            .map(|row| row.rsplit(',').next().unwrap().into())
            .collect()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn each_model_learns_text_classes_from_mixed_scales_with_defaults() {
    let directory = TestDirectory::with_files(&[("t.csv", TREES), ("new.csv", NEW_TREES)]);
    for model in ["adaline", "backprop", "madaline"] {
        let report = directory
            .run(&format!("train t.csv --model {model} -o m"))
            .unwrap();
        assert!(
            report.starts_with("150 rows, 5 inputs; species is one of 3 classes"),
            "{report}"
        );
        let expected = NEW_TREES
            .lines()
            .zip(["prediction"].into_iter().chain(SPECIES));
        let expected: String = expected
            .map(|(row, last)| format!("{row},{last}\n"))
            .collect();
        assert_eq!(
            directory.run("apply m new.csv").unwrap(),
            expected,
            "{model}"
        );
    }
}

#[test]
fn models_saved_by_the_first_release_still_apply() {
    let directory = TestDirectory::with_files(&[("new.csv", NEW_TREES)]);
    for model in ["adaline", "backprop", "madaline"] {
        let fixture =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/trees-v1.{model}"));
        fs::copy(fixture, directory.0.path().join("m")).unwrap();
        assert_eq!(directory.get_predictions("apply m new.csv"), SPECIES);
    }
}

#[test]
fn the_holdout_score_and_the_plot_do_not_change_the_model() {
    let directory = TestDirectory::with_files(&[("t.csv", TREES)]);
    directory.run("train t.csv -o plain --holdout 0.5").unwrap();
    let report = directory
        .run("train t.csv -o scored --plot curve.svg")
        .unwrap();
    assert!(
        report.contains("Baseline (always the most frequent class): 33.3% correct"),
        "{report}"
    );
    assert!(
        report.contains("of 150)\nOn held-out rows: ") && report.contains(" of 30)"),
        "{report}"
    );
    assert_eq!(directory.read("plain"), directory.read("scored"));
    assert!(
        String::from_utf8(directory.read("curve.svg"))
            .unwrap()
            .contains("cross-entropy")
    );
}

#[test]
fn a_spreadsheets_export_gives_the_same_model() {
    let german = format!(
        "\u{feff}Bäume;;;;\r\n;;;;\r\n{};;;;\r\n",
        TREES
            .replace(',', ";")
            .replace('.', ",")
            .replace('\n', "\r\n")
    );
    let directory = TestDirectory::with_files(&[("clean.csv", TREES), ("german.csv", &german)]);
    directory.run("train clean.csv -o clean").unwrap();
    directory.run("train german.csv -o german").unwrap();
    assert_eq!(directory.read("clean"), directory.read("german"));
    assert_eq!(
        directory.get_predictions("apply clean german.csv"),
        directory.get_predictions("apply clean clean.csv")
    );
}

#[test]
fn new_columns_are_found_by_name_or_without_a_header_by_position() {
    let directory = TestDirectory::with_files(&[
        ("t.csv", "a,y,b\n1,12.5,1\n2,13.5,1\n1,22.5,2\n5,36.5,3\n"),
        ("named.csv", "B,note,A\n4,=1+1,3\n"),
        ("bare.csv", "3,4\n"),
        ("whole.csv", "3,0,4\n"),
    ]);
    directory
        .run("train t.csv --model adaline --target y -o m")
        .unwrap();
    for table in ["named.csv", "bare.csv", "whole.csv"] {
        assert!(
            (directory.get_predictions(&format!("apply m {table}"))[0]
                .parse::<f64>()
                .unwrap()
                - 44.5)
                .abs()
                < 1e-9
        );
    }
    assert!(
        directory
            .run("apply m named.csv")
            .unwrap()
            .contains("\n4,'=1+1,3,")
    );
}

#[test]
fn integer_targets_are_classes_unless_they_are_linear_in_the_inputs() {
    let table = |target: fn(i32, i32) -> i32| -> String {
        (0..60)
            .map(|n| (n % 5, n % 3))
            .map(|(a, b)| format!("{a},{b},{}\n", target(a, b)))
            .collect()
    };
    let directory = TestDirectory::with_files(&[
        ("sum.csv", &table(|a, b| a + b)),
        ("codes.csv", &table(|a, b| (a + b) % 3)),
    ]);
    assert!(
        directory
            .run("train sum.csv -o m")
            .unwrap()
            .contains("is a number")
    );
    assert!(
        directory
            .run("train sum.csv -o m --task classify")
            .unwrap()
            .contains("7 classes")
    );
    assert!(
        directory
            .run("train codes.csv -o m")
            .unwrap()
            .contains("3 classes: 0, 1, 2")
    );
}

#[test]
fn numbered_classes_are_compared_by_value_and_keep_their_spelling() {
    let directory = TestDirectory::with_files(&[("t.csv", "x,y\n1,+1\n2,1.0\n3,-1\n4,-1\n")]);
    directory.run("train t.csv -o m").unwrap();
    assert_eq!(
        directory.get_predictions("apply m t.csv"),
        ["+1", "+1", "-1", "-1"]
    );
}

#[test]
fn identifier_and_dependent_columns_are_reported() {
    let rows: String = (0..40)
        .map(|n| format!("{n},tree {n},{},{},{}.5\n", n % 7, n % 7 * 2, n % 4))
        .collect();
    let directory = TestDirectory::with_files(&[("t.csv", &format!("Id,name,a,twice,y\n{rows}"))]);
    let report = directory.run("train t.csv --model adaline -o m").unwrap();
    assert!(
        report.contains("identifier columns: Id, name\n")
            && report.contains("not unique: a, twice\n"),
        "{report}"
    );
}

#[test]
fn training_resumes_from_a_saved_model() {
    let directory = TestDirectory::with_files(&[("t.csv", TREES)]);
    for model in ["adaline --method lms", "backprop", "madaline --restarts 0"] {
        directory
            .run(&format!("train t.csv --model {model} --epochs 2 -o first"))
            .unwrap();
        directory
            .run("train t.csv --from first --epochs 0 -o second")
            .unwrap();
        assert_eq!(
            directory.get_predictions("apply first t.csv"),
            directory.get_predictions("apply second t.csv")
        );
    }
}

#[test]
fn a_saved_filter_initializes_an_adaline() {
    let directory = TestDirectory::with_files(&[
        ("t.csv", "now,before,y\n1,0,3\n3,1,8\n-2,3,-9\n4,-2,14\n"),
        ("new.csv", "4,2\n"),
    ]);
    let channels = vec![Response {
        taps: Weights::from_row(&[0.5, 0.25]),
        delay: 0,
    }];
    SavedFilter {
        rate: None,
        channels,
    }
    .to_file()
    .unwrap()
    .save(directory.0.path().join("filter"))
    .unwrap();
    for (epoch_option, expected) in [(" --epochs 0", 2.5), ("", 10.0)] {
        directory
            .run(&format!("train t.csv --from filter -o m{epoch_option}"))
            .unwrap();
        assert!(
            (directory.get_predictions("apply m new.csv")[0]
                .parse::<f64>()
                .unwrap()
                - expected)
                .abs()
                < 1e-6
        );
    }
}

#[test]
fn summary_rows_do_not_change_the_model() {
    let clean = "name,a,y\nw,1,2\nx,2,3.5\ny,3,4\nz,4,6\nMax,5,7\nv,6,7.5\n";
    let train = |table: &str| {
        let directory = TestDirectory::with_files(&[("t.csv", table)]);
        directory
            .run("train t.csv --model adaline --ignore name -o m")
            .unwrap();
        directory.read("m")
    };
    for summary in ["Total,21,30\n", ",21,30\n", "\nMean,3.5,5\nMin,1,2\n"] {
        assert_eq!(
            train(&format!("{clean}{summary}")),
            train(clean),
            "{summary}"
        );
    }
}

#[test]
fn columns_with_large_offsets_keep_their_resolution() {
    let compute_target = |index: usize| 7_412_345.0 + 0.001 * index as f64;
    let rows = (0..100).map(|index| {
        format!(
            "{},{}\n",
            5_412_345.0 + 0.0005 * index as f64,
            compute_target(index)
        )
    });
    let directory = TestDirectory::with_files(&[("t.csv", &rows.collect::<String>())]);
    for model in ["adaline", "backprop"] {
        directory
            .run(&format!("train t.csv --model {model} -o m"))
            .unwrap();
        let predictions = directory.get_predictions("apply m t.csv");
        assert_eq!(predictions.len(), 100);
        for (index, prediction) in predictions.iter().enumerate() {
            let error = prediction.parse::<f64>().unwrap() - compute_target(index);
            assert!(error.abs() < 0.002, "{model}, row {index}: {error}");
        }
    }
}

#[test]
fn invalid_input_reports_its_cause_and_modifies_no_file() {
    let replace_first = |from, to| TREES.replacen(from, to, 1);
    let directory = TestDirectory::with_files(&[
        ("t.csv", TREES),
        ("case.csv", &replace_first(",pine", ",Pine")),
        ("unknown.csv", "x,y\n1,oak\n2,NA\n3,oak\n"),
        (
            "totals.csv",
            "name,a,y\nw,1,2\nx,2,3.5\ny,3,4\nz,4,6\nTotal,17,25.5\n",
        ),
        ("peat.csv", "height_m,leaf_kg,altitude_m,soil\n1,1,1,peat\n"),
        ("short.csv", "height_m,leaf_kg,soil\n1,1,clay\n"),
    ]);
    directory.run("train t.csv --model adaline -o m").unwrap();
    let model = directory.read("m");
    for (arguments, cause) in [
        (
            "train case.csv -o m",
            "\"pine\" is nearly the same as \"Pine\"",
        ),
        (
            "train unknown.csv -o m",
            "the target \"y\" is \"oak\" in every row",
        ),
        (
            "train totals.csv -o m",
            "line 6, column \"name\": \"Total\" starts a row of totals",
        ),
        ("train t.csv -o t.csv", "is also an input"),
        ("train t.csv -o m --plot curve.gif", ".png or .svg"),
        ("train t.csv -o m --model adaline --step 50", "is stable"),
        (
            "train t.csv -o m --method momentum --step 5000",
            "is stable",
        ),
        (
            "train t.csv -o m --model madaline --target height_m",
            "too many for classes",
        ),
        (
            "train t.csv -o m --model madaline --method adam",
            "does not train --model madaline",
        ),
        (
            "train t.csv -o m --method wiener --epochs 5",
            "--epochs has no effect",
        ),
        ("train t.csv -o m --hidden 99999,99999", "at most"),
        (
            "apply m peat.csv",
            "line 2, column \"soil\": \"peat\" was not among",
        ),
        ("apply m short.csv", "has no column \"altitude_m\""),
        ("apply t.csv m", "t.csv: is not an Adaline weight file"),
        ("apply m t.csv -o m", "is also an input"),
        ("demo nothing", "there is no demo \"nothing\"; choose from"),
    ] {
        let error = directory.run(arguments).expect_err(arguments);
        assert!(error.contains(cause), "{arguments}: {error}");
    }
    assert_eq!(
        (directory.read("m"), directory.read("t.csv")),
        (model, TREES.into())
    );
    assert_eq!(fs::read_dir(&directory.0).unwrap().count(), 7);
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let rows = NEW_TREES.split_once('\n').unwrap().1.repeat(5000);
    let directory =
        TestDirectory::with_files(&[("t.csv", TREES), ("new.csv", &format!("{NEW_TREES}{rows}"))]);
    directory.run("train t.csv --model adaline -o m").unwrap();
    let mut child = directory
        .create_command("apply m new.csv")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_demos_print_the_expected_results() {
    let directory = TestDirectory::with_files(&[("xor.png", "mine")]);
    let list = directory.run("demo").unwrap();
    for (name, expected_text, expected_count) in [
        (
            "paraboloid",
            "conjugate gradient is within 10% of that error after 2 steps",
            1,
        ),
        ("activations", "0.25  0.50  1.00  2.00", 1),
        ("xor", "100.0% correct (4 of 4)", 2),
        ("t-c", "100.0% correct (544 of 544)", 1),
        ("slabs", "in 64 of 64 shifts; 64 recognised", 6),
    ] {
        let report = directory.run(&format!("demo {name}")).unwrap();
        assert!(
            list.contains(name) && report.matches(expected_text).count() == expected_count,
            "{report}"
        );
        assert!(
            directory
                .read(report.split_whitespace().last().unwrap())
                .starts_with(b"\x89PNG")
        );
    }
    assert_eq!(directory.read("xor.png"), b"mine");
}

#[test]
fn another_unit_is_converted_or_rejected() {
    let directory = TestDirectory::with_files(&[
        ("t.csv", "mass,y\n1 kg,2.5\n2 kg,4.5\n4 kg,8.5\n"),
        ("grams.csv", "mass\n3000 g\n"),
        ("bare.csv", "mass\n3\n"),
        ("metres.csv", "mass\n3 m\n"),
    ]);
    directory.run("train t.csv --model adaline -o m").unwrap();
    for table in ["grams.csv", "bare.csv"] {
        assert!(
            (directory.get_predictions(&format!("apply m {table}"))[0]
                .parse::<f64>()
                .unwrap()
                - 6.5)
                .abs()
                < 1e-9
        );
    }
    assert!(
        directory
            .run("apply m metres.csv")
            .unwrap_err()
            .contains("had the unit \"kg\"")
    );
}

#[test]
fn missing_values_are_imputed_from_training_and_counted() {
    let table_with_gaps =
        "a,soil,y\n1,clay,1.5\nNA,clay,4.5\n7,?,7.5\n2,sand,3.5\n6,clay,6.5\n4,sand,\n";
    let directory = TestDirectory::with_files(&[
        ("t.csv", table_with_gaps),
        ("new.csv", "a,soil\n,sand\n4,sand\n9,NA\n9,clay\n"),
    ]);
    let report = directory.run("train t.csv --model adaline -o m").unwrap();
    assert!(
        report.contains("mean or mode: 2\n") && report.contains("missing target: 1\n"),
        "{report}"
    );
    let predicted: Vec<f64> = directory
        .get_predictions("apply m new.csv")
        .iter()
        .map(|cell| cell.parse().unwrap())
        .collect();
    assert!(
        predicted
            .iter()
            .zip([5.5, 5.5, 9.5, 9.5])
            .all(|(a, b)| (a - b).abs() < 1e-9),
        "{predicted:?}"
    );
    let warning = directory
        .create_command("apply m new.csv")
        .output()
        .unwrap()
        .stderr;
    assert!(
        String::from_utf8(warning)
            .unwrap()
            .contains("as in training: 2")
    );
}

#[test]
fn apply_escapes_a_formula_of_digits_and_copies_numbers_unchanged() {
    let directory = TestDirectory::with_files(&[
        ("t.csv", "a,y\n1,2.5\n2,4.5\n4,8.5\n"),
        ("new.csv", "a,note\n-1e-3,-1+2\n+2.50,-3-4\n5,6\n"),
    ]);
    directory.run("train t.csv --model adaline -o m").unwrap();
    let output = directory.run("apply m new.csv").unwrap();
    assert!(
        output.contains("\n-1e-3,'-1+2,") && output.contains("\n+2.50,'-3-4,"),
        "{output}"
    );
}
