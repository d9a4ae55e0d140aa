//! Each common variant of a table gives the same values, or an error with the line and the cause.
#![cfg(feature = "files")]

use adaline::io::table::{ColumnSignal, Table, TableWriter, write_columns};

fn read_table(bytes: &[u8]) -> adaline::Result<Table> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("t.csv"), bytes).unwrap();
    Table::read(directory.path().join("t.csv"))
}

#[test]
fn every_common_variant_gives_the_same_values() {
    let clean = "x,y,kind\n1234.5,-2,oak\n0.25,1500,pine\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants = [
        clean,
        "\u{feff}x,y,kind\r\n1234.5,-2,oak\r\n\r\n0.25,1500,pine",
        "x,y,kind\r1234.5,-2,oak\r0.25,1500,pine\r",
        "x\ty\tkind\n1234.5\t-2\toak\n0.25\t1500\tpine\n",
        "sep=;\nx;y;kind\n1.234,5;-2;oak\n0,25;1.500;pine\n",
        "x,y,kind\n\"1234,5\",-2,oak\n\"0,25\",1500,pine\n",
        "x,y,kind\n\"1,234.50\",(2),oak\n0.25,\"1,500\",pine\n",
        "Trees,,\nExported,2024,\n,,\nx,y,kind\n1234.5,-2,oak\n0.25,1500,pine\n,,\n",
        ",x,y,kind,\n,1234.5,-2,oak,\n,0.25,1500,pine,\n",
        "X , Y, \"Kind\"\n 1.2345e3, −2 , \"oak\"\n .25, +1500, pine \n  \n",
        "x y kind\n1234.5 -2 oak\n0.25 1500 pine\n",
        "Trees\r\n# measured\r\n      x     y  kind\r\n 1234.5    -2   oak\r\n   0.25  1500  pine\r\n",
        "x       y     kind\n1234,5  -2    \"oak\"\n0,25    1500  \"pine\"\n",
        "x       y   \tkind\n1234.5  -2  \toak\n0.25    1500\tpine\n",
        "x,y,kind\n1234.5 mm,-$2,oak\n0.25 mm,$1500,pine\n",
    ];
    for variant in variants.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let table = read_table(variant).unwrap();
        let variant = String::from_utf8_lossy(variant);
        assert_eq!(
            ["x", "y", "kind"].map(|name| table.resolve_column(name).unwrap()),
            [0, 1, 2],
            "{variant}"
        );
        assert_eq!(table.parse_numbers(0).unwrap(), [1234.5, 0.25], "{variant}");
        assert_eq!(table.parse_numbers(1).unwrap(), [-2.0, 1500.0], "{variant}");
        assert_eq!(
            table.cells(2).collect::<Vec<_>>(),
            ["oak", "pine"],
            "{variant}"
        );
    }
}

#[test]
fn a_first_row_of_data_is_not_lost_as_a_header() {
    let wavelengths = format!("400,410,label\n{}", "1,2,a\n3,4,b\n".repeat(5));
    for (text, rows) in [
        ("1,2,oak\n3,4,pine\n", 2),
        ("0.5\n0.25\n", 2),
        ("1,2\n", 1),
        ("# remark\n1,2\n3,4\n", 2),
        ("NA,2\n3,4\n", 2),
        ("2,4,oak,pine\n1,2,3,4,0\n5,6,7,8,1\n", 2),
        ("1,,3\n4,5,6\n7,8,9\n", 3),
        ("level\n0.5\n", 1),
        ("colour,kind\nred,oak\n", 1),
        ("0,1,2,3\n5,6,7,8\n", 1),
        (",a,b\n0,5,6\n1,7,8\n", 2),
        (&wavelengths, 10),
    ] {
        assert_eq!(Table::parse("t", text).unwrap().row_count(), rows, "{text}");
    }
}

#[test]
fn ambiguous_input_is_rejected_with_its_line_and_cause() {
    for (bytes, cause) in [
        (&b""[..], "has no rows of data"),
        (b"x,y\n", "has no rows of data"),
        (
            b"x,y\r\n1,2\r\n\r\nn/a,3\r\n",
            "line 4, column \"x\": \"n/a\" is a missing value",
        ),
        (
            b"x,y\r1,2\rabout 3,3\r",
            "line 3, column \"x\": \"about 3\" is not a number",
        ),
        (
            b"x,y\n1,\"a\nb\"\ninf,3\n",
            "line 4, column \"x\": \"inf\" is infinite",
        ),
        (
            b"x,y\n1,2\n3,4,5\n6,7\n",
            "line 3 does not have the 2 cells of the first row, but 3",
        ),
        (b"x,y\n1,2\n3,\"a\n4,b\n", "line 3 opens a quote"),
        (b"x,y\n1,caf\xe9\n", "line 2 is not UTF-8"),
        (
            b"x;y\n1.234;2\n",
            "line 2, column \"x\": \"1.234\" could have decimals or thousands",
        ),
        (b"x,y\n\"1,234\",2\n", "could have decimals or thousands"),
        (
            b"x;y\n1.5;2\n2,5;3\n",
            "line 3, column \"x\": \"2,5\" has a different decimal mark",
        ),
        (
            b"x,y\n1 mm,2\n2 cm,3\n",
            "line 3, column \"x\": \"2 cm\" does not have the same unit",
        ),
        (b"x\n1,5\n2,25\n", "line 1 has fewer cells"),
        (b"x y z\n1 2 3\n10 20\n4.5 5 6\n", "line 3 does not line up"),
        (b"x,x\n1,2\n", "columns 1 and 2 are both named \"x\""),
        (b"a,b\n1,2\n", "has no column \"x\"; it has a, b"),
    ] {
        let error = read_table(bytes)
            .and_then(|table| table.parse_numbers(table.resolve_column("x")?))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("t.csv: ") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn written_columns_read_back_exactly() {
    let mut rng = fastrand::Rng::with_seed(1);
    let values: Vec<f64> = (0..500)
        .map(|_| (rng.f64() - 0.5) * 10f64.powi(rng.i32(-20..20)))
        .collect();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("t.csv");
    write_columns(&path, &[("a, \"b\"", &values)]).unwrap();
    let table = Table::read(&path).unwrap();
    assert_eq!(
        (table.names(), table.parse_numbers(0).unwrap()),
        (&["a, \"b\"".to_owned()][..], values)
    );
}

#[test]
fn text_is_never_written_as_a_formula() {
    let mut bytes = Vec::new();
    let mut table = TableWriter::new(&mut bytes);
    ["=A1", "@x", "-1+2", "+cmd", "-2.5", "-1e-3", "-", "a=b"]
        .iter()
        .for_each(|cell| table.push_text(cell));
    table.end_row().unwrap();
    table.finish().unwrap();
    assert_eq!(bytes, b"'=A1,'@x,'-1+2,'+cmd,-2.5,-1e-3,-,a=b\n");
}

#[test]
fn fixed_width_columns_may_have_empty_cells_and_multi_word_names() {
    let text = "tree height  kind          age\n       12.5  silver birch   30\n             oak            41\n        7.5  pine            8\n";
    let table = Table::parse("t", text).unwrap();
    assert_eq!(table.names(), ["tree height", "kind", "age"]);
    assert_eq!(
        table.extract_signals(&[0]).unwrap().signals[0].values,
        [12.5, 10.0, 7.5]
    );
    assert_eq!(
        table.cells(1).collect::<Vec<_>>(),
        ["silver birch", "oak", "pine"]
    );
    assert_eq!(
        Table::parse("t", "   a  b\n0  5  6\n1  7  8\n")
            .unwrap()
            .names(),
        ["", "a", "b"]
    );
    for single_column in [
        "size\n7 mm\n8 mm\n",
        "7 mm\n8 mm\n",
        "count\n1 234\n2 345\n",
    ] {
        assert_eq!(
            Table::parse("t", single_column).unwrap().names().len(),
            1,
            "{single_column}"
        );
    }
}

/// Reads the column `x` as the commands do.
fn read_signal(text: &str) -> adaline::Result<ColumnSignal> {
    let mut table = Table::parse("t", text)?;
    table.remove_summary_rows()?;
    let mut extracted = table.extract_signals(&[table.resolve_column("x")?])?;
    Ok(extracted.signals.remove(0))
}

/// A table in which `x` is each row's index in `times`, with the rows in `order`.
fn format_table(header: &str, times: &[&str], order: &[usize]) -> String {
    let rows = order
        .iter()
        .map(|&index| format!("{};{index}\n", times[index]));
    format!("{header};x\n{}", rows.collect::<String>())
}

#[test]
fn missing_samples_are_interpolated() {
    let signal = read_signal("t,x\n0,NA\n1,2\n2,\n3,?\n4,8\n5,NaN\n").unwrap();
    assert_eq!(signal.values, [2.0, 2.0, 4.0, 6.0, 8.0, 8.0]);
    assert_eq!(signal.missing_count, 4);
    assert_eq!(signal.observed_length, 5);
}

#[test]
fn empty_rows_are_missing_samples_unless_they_only_space_the_table() {
    for (text, missing_count) in [
        ("x\n1\n\n\n4\n5\n\n\n", 2),
        ("x\r\n1\r\n\r\n3\r\n4\r\n5\r\n", 1),
        ("x\n1\n\"\"\n3\n \n5\n", 2),
        ("x,y\n1,0\n,\n3,0\n4,0\n5,0\n,\n", 1),
        ("x\n\n1\n\n2\n\n\n\n4\n\n5\n\n", 1),
        ("x\r\r\n1\r\r\n2\r\r\n3\r\r\n4\r\r\n5\r\r\n", 0),
        ("x,y\n1,0\n\n2,0\n3,0\n4,0\n5,0\n", 0),
        ("year,x\n2001,1\n,\n2002,2\n2003,3\n2004,4\n2005,5\n", 0),
    ] {
        let signal = read_signal(text).unwrap();
        assert_eq!(signal.values, [1.0, 2.0, 3.0, 4.0, 5.0], "{text:?}");
        assert_eq!(signal.missing_count, missing_count, "{text:?}");
    }
}

#[test]
fn summary_rows_are_not_samples() {
    let dated = "2024-01,4\n2024-02,6\n2024-03,5\n2024-04,7\n2024-05,3\n";
    for text in [
        format!("date,x\n{dated}Total,999\n"),
        format!("date,x\nGrand total:,25\n{dated}"),
        format!("date,x\n{dated},\nMean,5\nStd. dev.,1.6\n"),
        format!("date,x\n{dated}Yhteensä,25\n"),
        format!("date,x\n{dated},25\n"),
        format!("date,x\n,-\n{dated}"),
        format!("date,x\n{dated}Source: annual report\n"),
        "x\n4\n6\n5\n7\n3\n\n25\n".into(),
        "name,x\na,4\nb,6\nc,5\nd,7\ne,3\nAverage,5\n".into(),
        "name,x\na,4\nb,6\nc,5\nd,7\nMax,3\n".into(),
    ] {
        assert_eq!(
            read_signal(&text).unwrap().values,
            [4.0, 6.0, 5.0, 7.0, 3.0],
            "{text}"
        );
    }
    assert_eq!(read_signal("x\n1\n1\n2\n4\n8\n").unwrap().values.len(), 5);
}

#[test]
fn reversed_and_shuffled_rows_are_sorted_by_time() {
    for (header, times) in [
        (
            "date",
            ["2023-12-30", "2023-12-31", "2024-01-01", "2024-01-10"],
        ),
        (
            "when",
            ["30.12.2023", "31.12.2023", "1.1.2024", "10.1.2024"],
        ),
        (
            "when",
            ["12/30/2023", "12/31/2023", "1/1/2024", "1/10/2024"],
        ),
        (
            "when",
            ["Nov 2023", "Dec 2023", "Jan 2024", "February 2024"],
        ),
        ("when", ["2023Q3", "2023Q4", "2024Q1", "2024Q2"]),
        ("month", ["11.2023", "12.2023", "01.2024", "02.2024"]),
        ("when", ["11:00 AM", "12:00 PM", "1:00 PM", "2:00 PM"]),
        (
            "when",
            [
                "2024-10-27T02:30+02:00",
                "2024-10-27T02:00+01:00",
                "2024-10-27T01:10Z",
                "2024-10-27T03:00+01:00",
            ],
        ),
        ("Year", ["1998", "1999", "2000", "2002"]),
        ("Time (s)", ["0,5", "1", "1,5", "2"]),
        ("t", ["0", "10", "20", "30"]),
    ] {
        for order in [[0, 1, 2, 3], [3, 2, 1, 0], [0, 2, 1, 3]] {
            let text = format_table(header, &times, &order);
            assert_eq!(
                read_signal(&text).unwrap().values,
                [0.0, 1.0, 2.0, 3.0],
                "{text}"
            );
        }
    }
}

#[test]
fn times_that_wrap_or_repeat_keep_their_sequence() {
    for (header, times) in [
        ("time", ["22:00", "23:00", "00:00", "01:00"]),
        ("month", ["11", "12", "1", "2"]),
        ("date", ["30/12/99", "31/12/99", "01/01/00", "02/01/00"]),
        (
            "date",
            ["01/11/2023", "01/12/2023", "01/01/2024", "01/02/2024"],
        ),
        (
            "date",
            [
                "2024-10-27 02:30",
                "2024-10-27 02:45",
                "2024-10-27 02:00",
                "2024-10-27 02:15",
            ],
        ),
        ("month;year", ["11;2023", "12;2023", "1;2024", "2;2024"]),
    ] {
        for order in [[0, 1, 2, 3], [3, 2, 1, 0]] {
            let text = format_table(header, &times, &order);
            assert_eq!(
                read_signal(&text).unwrap().values,
                [0.0, 1.0, 2.0, 3.0],
                "{text}"
            );
        }
    }
    let times = [
        "2024-01-01;9:00",
        "2024-01-01;10:00",
        "2024-01-02;9:00",
        "2024-01-02;10:00",
    ];
    let newest_date_first = format_table("date;time", &times, &[2, 3, 0, 1]);
    assert_eq!(
        read_signal(&newest_date_first).unwrap().values,
        [0.0, 1.0, 2.0, 3.0]
    );
    let temperatures = format_table("T", &["90", "55", "38", "30"], &[0, 1, 2, 3]);
    assert_eq!(
        read_signal(&temperatures).unwrap().values,
        [0.0, 1.0, 2.0, 3.0]
    );
}

#[test]
fn ambiguous_signals_are_rejected_with_line_and_cause() {
    for (text, cause) in [
        (
            "year,x\n2001,1\n2002,2\n2003,3\n2001,4\n2002,5\n",
            "line 5, column \"year\": \"2001\" is out of order",
        ),
        (
            "date,x\n01/02/2024,1\n02/01/2024,2\n",
            "could have the day or the month first",
        ),
        (
            "date,x\n2024-01,1\n2024-02,2\nSubtotal,3\n2024-03,4\n",
            "line 4, column \"date\": \"Subtotal\" is not a date",
        ),
        (
            "date,x\n2024-01,1\n2024-02,2\n2024-03,3\n,2\n",
            "line 5, column \"date\": \"\" is not a date",
        ),
        (
            "name,x\na,1\nb,2\nc,3\nTotal,9\n",
            "\"Total\" starts a row of totals",
        ),
    ] {
        let error = read_signal(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
