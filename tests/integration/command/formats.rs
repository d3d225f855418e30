//! Files as people save them.

use std::io::{Cursor, Read};

use graph_once::Graph;
use graph_once::load::{ColumnType, Load, Loaded, Stopped};
use serde_json::{Value, json};

use super::shell::Shell;

const TABLE: &str = "code,name,elev:int,lat:double\n007,\"Zoë, \"\"the\"\" 😀\",-3,1.5\nB,Ås,,2e3\n";
const JSON: &str = r#"{"code": "007", "name": "Zoë, \"the\" 😀", "elev": -3, "lat": 1.5}
{"code": "B", "name": "Ås", "lat": 2e3}
"#;

fn clean() -> Value {
    json!([{"code": "007", "name": "Zoë, \"the\" 😀", "elev": -3, "lat": 1.5}, {"code": "B", "name": "Ås", "lat": 2000.0}])
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

/// Gives one byte to each read, so that every character and line end is cut in two.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

fn towns() -> Load<'static> {
    Load::vertices("Town", ["code"])
}

async fn load(graph: &Graph, load: Load<'_>, content: impl AsRef<[u8]>) -> Result<Loaded, Stopped> {
    load.run(graph, Trickle(Cursor::new(content.as_ref().to_vec()))).await
}

#[tokio::test]
async fn every_way_of_saving_a_file_gives_the_same_graph() {
    let shell = Shell::new().await;
    let graph = shell.graph().await;
    let parted_by = |delimiter: &str| TABLE.replace(',', delimiter).replace(&format!("Zoë{delimiter}"), "Zoë,");
    let mut texts: Vec<_> = [";", "\t", "|", " , "].map(parted_by).into();
    texts.extend([
        TABLE.replace("code,name,elev:int", " CODE ,name ,elev : INT"),
        TABLE.replace('\n', ",\n"),
        TABLE.replace("\nB", "\n,,,\nB") + ",,,\n",
        format!("The 12\" \"towns,,,\n,,,\n{TABLE}"),
        format!("\"Towns\nExported by,me\n\n{TABLE}"),
        format!("sep=;\n{}", parted_by(";")),
        JSON.replace("code", "Code"),
    ]);
    let mut files: Vec<_> = texts.into_iter().map(String::into_bytes).collect();
    for text in [TABLE, JSON] {
        let marked = format!("\u{feff}{text}");
        files.extend([utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)]);
        let line_ends = ["\n", "\r\n", "\r", "\n\n  \n"].map(|end| text.replace('\n', end));
        files.extend(line_ends.into_iter().chain([marked, text.trim_end().into()]).map(String::into_bytes));
    }
    let mut loads: Vec<_> = files.into_iter().map(|file| (towns(), file)).collect();
    let untyped = TABLE.replace(":int", "").replace("lat:double", "LAT");
    loads.extend([
        (towns().encoding("utf-16le".to_owned()), utf16(TABLE, u16::to_le_bytes)),
        (towns().decimal_comma(true), parted_by(";").replace("1.5", "1,5").into()),
        (towns().delimiter('~'), parted_by("~").into()),
        (towns().header_line(2), format!("a,b,c,d\n{TABLE}").into()),
        (towns().column_type("elev", ColumnType::Int).column_type("lat", ColumnType::Double), untyped.into()),
        (towns().column_type("elev", ColumnType::Int), JSON.replace("-3", "\"-3\"").into()),
    ]);
    for (options, file) in loads {
        let shown = String::from_utf8_lossy(&file).into_owned();
        let loaded = load(&graph, options, file).await.unwrap_or_else(|stopped| panic!("{stopped} in {shown}"));
        assert_eq!((loaded.created, shell.vertices("Town").await), (2, clean()), "{shown}");
        shell.execute("DELETE FROM social.\"Town\"").await;
    }
}

#[tokio::test]
async fn text_is_stored_as_it_is_and_other_types_as_stated() {
    let shell = Shell::new().await;
    let graph = shell.graph().await;
    let table = "code,addr:street:string,open:bool,tags:json\n\" a \",\"1\r\n$$ '); \u{fffd}\",TRUE,\"[1, \"\"x\\\"\":\"\"]\"\n";
    load(&graph, towns(), table).await.unwrap();
    load(&graph, towns().encoding("windows-1252".to_owned()), b"code\nTotal\n\xc5s\n").await.unwrap();
    let first = json!({"code": " a ", "addr:street": "1\r\n$$ '); \u{fffd}", "open": true, "tags": [1, "x\":"]});
    assert_eq!(shell.vertices("Town").await, json!([first, {"code": "Total"}, {"code": "Ås"}]));
}

#[tokio::test]
async fn what_is_ambiguous_or_undecodable_names_its_line_and_cause() {
    let shell = Shell::new().await;
    let graph = shell.graph().await;
    let lone_surrogate = [utf16("\u{feff}code\na\n", u16::to_le_bytes), vec![0, 0xd8, b'x', 0]].concat();
    let cases: &[(&[u8], &str)] = &[
        (b"", "the input is empty"),
        (b"code\r\na\r\nZo\xeb\r\n", "line 3: this is not UTF-8 text"),
        (b"code\na\xc3", "line 2: this is not UTF-8 text"),
        (&lone_surrogate, "line 3: this is not UTF-16LE text"),
        (&utf16("code\na\n", u16::to_le_bytes), "line 1: the text holds NUL characters"),
        (b"code,name\na,\"open\nb,c\n", "line 2: a quote opens in this row and is not closed"),
        (b"code,name\na,\"open\nb,\"c\"\n", "line 2: a quote opens in this row and is not closed"),
        (b"code,name\na,\"x\ny\"\nb,\"Big\" Al\n", "line 4: text follows a closing quote"),
        (b"code,name,town\na,Smith, J,\n", "line 2: the header has 3 cells and this row has 4"),
        (b"code,name\na\n", "line 2: the header has 2 cells and this row has 1"),
        (b"code,name\n,x\n", "line 2: the key column \"code\" is empty"),
        (b"code,name\na,x\0\n", "line 2: a string or a property name holds a NUL"),
        (b"code,\na,x\n", "line 2: column 2 has a value, and no name"),
        (b"code,a,a\n", "line 1: the header has \"a\" twice"),
        (b"Code,CODE\n", "line 1: \"code\" could mean \"Code\" or \"CODE\""),
        (b"code,a;code\n", "line 1: ',' or ';' may part the cells"),
        (b"id,word\n1,code\n2,x\n", "line 2: this line has the key columns, but line 1 looks like a header too"),
        (b"code,n:itn\n", "line 1: in \"n:itn\", \"itn\" is no type"),
        (b"code:double\n1\n", "so it must be a string or an int"),
        (
            b"code;n:double\na;1,234\n",
            "line 2: the value of \"n\" is no double: write it as -1234.5, or say that its comma is",
        ),
        (b"code,n:double\na,NaN\n", "line 2: the value of \"n\" is no double"),
        (b"code,n:int\na,9223372036854775808\n", "line 2: the value of \"n\" is no int"),
        (b"code,n\na,1\ncode,n\n", "line 3: this row repeats the header"),
        (b"code,n\na,1\nTotal,1\n,\n", "line 3: this last row looks like totals"),
        (b"{\"code\": \"a\"}\n{\"code\": \"b\"\n", "line 2: this is not JSON"),
        (b"{\"code\": \"a\"}\n[1]\n", "line 2: this is no JSON object"),
        (b"{\"code\": \"a\", \"n\": {\"x\": 1, \"x\": 2}}\n", "line 1: an object has the same name twice"),
        (b"{\"code\": \"a\\\\\", \"n\": 18446744073709551616}\n", "line 1: an integer is past 64 bits"),
        (b"{\"code\": 1.0}\n", "line 1: the key column \"code\" holds neither"),
        (b"[{\"code\": \"a\"}]\n", "line 1: the input looks like JSON, and this line is no object"),
    ];
    for (file, expected) in cases {
        let stopped = load(&graph, towns(), file).await.expect_err(expected).to_string();
        assert!(stopped.contains(expected), "{expected:?} is not in {stopped:?}");
        assert!(!stopped.contains("--"), "{stopped:?} names a flag");
    }
    assert_eq!(shell.vertices("Town").await, json!([{"code": "a", "name": "x\ny", "n": "1"}]));
}

#[tokio::test]
async fn an_endless_row_is_refused_at_the_limit_even_where_bad_rows_are_set_aside() {
    let shell = Shell::new().await;
    let graph = shell.graph().await;
    let wide = format!("code\n{}\n", ",".repeat(10_000));
    for (start, byte, limit) in [("code\n", b'x', "16 MiB"), (&wide, b'x', "10000 cells")] {
        let input = Cursor::new(start.to_owned()).chain(std::io::repeat(byte));
        let stopped = towns().on_refused(|_| Ok(())).run(&graph, input).await.unwrap_err();
        assert!(stopped.line == Some(2) && stopped.to_string().contains(limit), "{stopped}");
    }
}
