//! Maven's and NuGet's settings.

use roxmltree::{Document, Node};

use super::Redactor;

/// Elements that hold nothing but logins.
const LOGINS: [&str; 4] = [
    "httpHeaders",
    "packageSourceCredentials",
    "apikeys",
    "clientCertificates",
];

/// The copy has no declaration, since the original's may name another encoding than UTF-8.
pub fn copy(redactor: &mut Redactor<'_>, text: &str) -> Option<String> {
    let document = Document::parse(text.trim_start()).ok()?;
    let (text, root) = (document.input_text(), document.root_element().range());
    let (mut copy, mut copied) = (String::new(), root.start);
    for node in document.descendants() {
        let range = node.range();
        if node.is_comment() {
            redactor.scrub(node.text().unwrap_or_default());
        }
        if range.start < copied || range.end > root.end {
            continue;
        }
        let mut edits = Vec::new();
        if node.is_comment() || is_a_login(redactor, node) {
            edits.push((range, String::new()));
        } else if node.is_element() {
            for attribute in node.attributes() {
                edits.extend(
                    scrubbed(redactor, attribute.value()).map(|it| (attribute.range_value(), it)),
                );
            }
            // Text in pieces, as around CDATA, has no range of its own.
            if let Some(clean) = leaf_text(node).and_then(|it| scrubbed(redactor, &it)) {
                let name = node.tag_name().name();
                edits = vec![(range, format!("<{name}>{clean}</{name}>"))];
            }
        }
        for (range, replacement) in edits {
            copy.extend([&text[copied..range.start], &replacement]);
            copied = range.end;
        }
    }
    Some(copy + &text[copied..root.end] + "\n")
}

fn is_a_login(redactor: &mut Redactor<'_>, node: Node<'_, '_>) -> bool {
    let name = node.tag_name().name();
    if LOGINS.iter().any(|it| it.eq_ignore_ascii_case(name)) {
        return node.first_element_child().is_some() && redactor.drops_login(name);
    }
    // Elsewhere NuGet's key is the name of a source.
    let is_a_setting = node.parent().is_some_and(|up| up.has_tag_name("config"));
    match (node.attribute("key"), node.attribute("value")) {
        (Some(key), Some(value)) => is_a_setting && redactor.drops(key, value),
        _ => leaf_text(node).is_some_and(|text| redactor.drops(name, text.trim())),
    }
}

fn leaf_text(node: Node<'_, '_>) -> Option<String> {
    let is_a_leaf = node.is_element() && node.first_element_child().is_none();
    let texts = node
        .children()
        .filter(Node::is_text)
        .filter_map(|it| it.text());
    is_a_leaf.then(|| texts.collect())
}

/// The value as XML without the logins inside it, if it has any.
fn scrubbed(redactor: &mut Redactor<'_>, value: &str) -> Option<String> {
    let clean = Some(redactor.scrub(value)).filter(|clean| clean != value)?;
    let escape = |character| match character {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", u32::from(character)),
        plain => plain.to_string(),
    };
    Some(clean.chars().map(escape).collect())
}
