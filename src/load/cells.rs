//! Splits a row into cells, as RFC 4180 does.
//!
//! The `csv` crate accepts any quoting. After an unclosed or stray quote it joins rows into one
//! cell with no error, and a load must not lose rows in that way.

pub(super) const MAX_CELLS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Split {
    Complete,
    /// The line ended inside quotes, so the row goes on.
    InQuotes,
    TextAfterQuote,
    TooWide,
}

pub(super) struct Splitter {
    pub cells: Vec<String>,
    delimiter: char,
    quoted: Option<String>,
}

impl Splitter {
    pub fn new(delimiter: char) -> Self {
        Self { cells: Vec::new(), delimiter, quoted: None }
    }

    /// Takes the row's next line, with its line end. Spaces around a cell count only inside quotes.
    pub fn feed(&mut self, mut rest: &str) -> Split {
        let delimiter = self.delimiter;
        let is_padding = |c: char| c.is_ascii_whitespace() && c != delimiter;
        while self.cells.len() < MAX_CELLS {
            let Some(cell) = &mut self.quoted else {
                rest = rest.trim_start_matches(is_padding);
                if let Some(inside) = rest.strip_prefix('"') {
                    (self.quoted, rest) = (Some(String::new()), inside);
                    continue;
                }
                let parted = rest.split_once(delimiter);
                self.cells.push(parted.map_or(rest, |(cell, _)| cell).trim_end_matches(is_padding).into());
                let Some((_, after)) = parted else { return Split::Complete };
                rest = after;
                continue;
            };
            let parted = rest.split_once('"');
            cell.push_str(parted.map_or(rest, |(inside, _)| inside));
            let Some((_, after)) = parted else { return Split::InQuotes };
            if let Some(after) = after.strip_prefix('"') {
                cell.push('"');
                rest = after;
                continue;
            }
            self.cells.extend(self.quoted.take());
            match after.trim_start_matches(is_padding) {
                "" => return Split::Complete,
                after if after.starts_with(delimiter) => rest = &after[delimiter.len_utf8()..],
                _ => return Split::TextAfterQuote,
            }
        }
        Split::TooWide
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cells_come_back_from_their_quoted_form() {
        let mut random = fastrand::Rng::with_seed(4180);
        for _ in 0..2000 {
            let delimiter = random.choice([',', ';', '\t']).unwrap();
            let mut cell = || {
                (0..random.usize(0..6))
                    .map(|_| random.choice("a é\",;\t\n".chars().collect::<Vec<_>>()).unwrap())
                    .collect()
            };
            let cells: Vec<String> = (0..4).map(|_| cell()).collect();
            let quoted: Vec<_> = cells.iter().map(|cell| format!(" \"{}\" ", cell.replace('"', "\"\""))).collect();
            let row = quoted.join(&delimiter.to_string()) + "\r\n";

            let mut splitter = Splitter::new(delimiter);
            let mut splits: Vec<_> = row.split_inclusive('\n').map(|line| splitter.feed(line)).collect();
            assert_eq!(splits.pop(), Some(Split::Complete));
            assert!(splits.iter().all(|split| *split == Split::InQuotes));
            assert_eq!(splitter.cells, cells);
        }
    }
}
