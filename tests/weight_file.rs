//! The weight file round-trips its content, and rejects invalid content with the cause.

use adaline::Weights;
use adaline::weights::file::{Precision, WeightFile};

fn create_example() -> WeightFile<'static> {
    let mut file = WeightFile::new("example");
    let ramp = Weights::from_fn(3, 100, |row, column| (row * 100 + column) as f32 / 8.0);
    file.insert_as("half", &ramp, Precision::F16).unwrap();
    file.insert("single", &Weights::from_row(&[0.1f32, -2.5e30]))
        .unwrap();
    file.insert("double", &Weights::from_row(&[0.1f64, 1e-300]))
        .unwrap();
    file.set_text("sample_rate", 16_000);
    file
}

fn assert_matches_example(file: &WeightFile) {
    assert_eq!(file.kind(), "example");
    assert_eq!(file.parse_text::<u32>("sample_rate").unwrap(), 16_000);
    let ramp = Weights::from_fn(3, 100, |row, column| (row * 100 + column) as f32 / 8.0);
    assert_eq!(
        file.read_array_with_shape::<f32>("half", 3, 100).unwrap(),
        ramp
    );
    assert_eq!(
        file.read_array::<f32>("single").unwrap().as_slice(),
        [0.1, -2.5e30]
    );
    assert_eq!(
        file.read_array::<f64>("double").unwrap().as_slice(),
        [0.1, 1e-300]
    );
    assert_eq!(
        file.read_array::<f32>("double").unwrap().as_slice(),
        [0.1, 0.0]
    );
}

#[test]
fn every_precision_survives_saving_and_loading() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model");
    create_example().save(&path).unwrap();
    assert_matches_example(&WeightFile::load(&path).unwrap());
}

#[test]
fn a_version_1_file_still_opens() {
    assert_matches_example(
        &WeightFile::from_bytes(include_bytes!("fixtures/weights-v1.adaline")).unwrap(),
    );
}

#[test]
fn rejects_any_changed_byte_or_truncation() {
    let bytes = create_example().to_bytes();
    for offset in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[offset] ^= 1;
        assert!(WeightFile::from_bytes(&changed).is_err(), "byte {offset}");
        assert!(
            WeightFile::from_bytes(&bytes[..offset]).is_err(),
            "{offset} bytes"
        );
    }
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model");
    let load = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        WeightFile::load(&path)
    };
    let valid = create_example().to_bytes();
    let mut newer = create_example().to_bytes();
    newer[8] = 2;
    let file = load(&valid).unwrap();
    for (error, cause) in [
        (load(&newer).unwrap_err(), "format version 2"),
        (load(&valid[..300]).unwrap_err(), "damaged"),
        (
            load(b"a,b\n1,2\n").unwrap_err(),
            "not an Adaline weight file",
        ),
        (
            file.read_array::<f32>("other").unwrap_err(),
            "no array \"other\"",
        ),
        (
            file.read_array_with_shape::<f32>("half", 100, 3)
                .unwrap_err(),
            "\"half\" as 3 × 100, not 100 × 3",
        ),
        (
            file.expect_kind("fir").unwrap_err(),
            "\"example\", not \"fir\"",
        ),
    ] {
        let message = error.to_string();
        assert!(
            message.starts_with(path.to_str().unwrap()) && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn weights_that_are_not_finite_are_never_saved() {
    let mut file = create_example();
    assert!(
        file.insert("nan", &Weights::from_row(&[1.0, f32::NAN]))
            .is_err()
    );
    assert!(
        file.insert_as("huge", &Weights::from_row(&[1e5f32]), Precision::F16)
            .is_err()
    );
    assert_eq!(file.to_bytes(), create_example().to_bytes());
}
