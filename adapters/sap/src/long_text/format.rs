//! SAPscript's lines as plain text.

use std::borrow::Cow;

use crate::values::trim_end;

/// Adds a line as its format says: blank goes on after a space, `=` goes on at once, and all else starts a line.
pub fn append(text: &mut Option<Vec<u8>>, format: &[u8], line: &[u8]) {
    let (format, line) = (format.trim_ascii(), trim_end(line));
    // The request's own row may come back as such a line.
    if format.is_empty() && line.is_empty() {
        return;
    }
    let Some(text) = text else { return *text = Some(line.to_vec()) };
    match format {
        b"=" => {}
        b"" | b"(" if text.last().is_none_or(|last| *last == b'\n') => {}
        b"" | b"(" => text.push(b' '),
        _ => text.push(b'\n'),
    }
    text.extend_from_slice(line);
}

/// Removes the brackets in which the editor protects signs such as `&`. They may span lines.
pub fn finish(text: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(text);
    if !text.contains("<(>") {
        return text;
    }
    let (mut plain, mut rest) = (String::with_capacity(text.len()), &*text);
    while let Some((before, after)) = rest.split_once("<(>")
        && let Some((protected, after)) = after.split_once("<)>")
    {
        plain.extend([before, protected]);
        rest = after;
    }
    (plain + rest).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn lines_join_as_their_formats_say() {
        let lines = [
            ("", ""),
            ("*", "Nuts <(>&<"),
            ("=", ")> bolts,"),
            ("", "zinc <(>plated  "),
            ("*", ""),
            ("/", "  indented"),
            ("AS", "End"),
        ];
        let mut text = None;
        for (format, line) in lines {
            super::append(&mut text, format.as_bytes(), line.as_bytes());
        }
        assert_eq!(
            super::finish(&text.unwrap()),
            "Nuts & bolts, zinc <(>plated\n\n  indented\nEnd"
        );
    }
}
