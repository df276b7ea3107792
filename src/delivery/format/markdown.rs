//! Renders Markdown with what chat services have: no headings, lists, tables, or nested quotations.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::{Piece, Span, Style};

const MAX_INDENTS: usize = 6;
const URL_BYTES: usize = 2000;

pub fn render(markdown: &str) -> Piece {
    let mut page = Page::default();
    for event in Parser::new_ext(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    ) {
        match event {
            Event::Start(tag) => page.start(tag),
            Event::End(tag) => page.end(tag),
            Event::Code(code) => page.code(&code),
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => page.write("\n"),
            // What looks like HTML is more often `Vec<T>`, so it stays as written.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => page.write(&text),
            Event::SoftBreak | Event::HardBreak => page.write("\n"),
            Event::TaskListMarker(done) => page.write(if done { "☑ " } else { "☐ " }),
            Event::Rule => {
                page.gap(2);
                page.write("———");
                page.gap(2);
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }
    page.piece
}

#[derive(Default)]
struct Page {
    piece: Piece,
    /// The styles in force, outermost first, each once.
    styles: Vec<Style>,
    /// The spans that the last text extended, as indexes into the piece's.
    open: Vec<usize>,
    /// For each open tag: whether it added a style, and text to write when it ends.
    tags: Vec<(bool, Option<String>)>,
    /// For each open list, the number of its next item.
    lists: Vec<Option<u64>>,
    /// Line ends owed before the next text.
    owed: usize,
    /// Nothing has followed the last list marker yet.
    at_marker: bool,
    columns: usize,
}

impl Page {
    fn start(&mut self, tag: Tag<'_>) {
        let mut afterword = None;
        let style = match tag {
            Tag::Paragraph | Tag::HtmlBlock | Tag::Table(_) => self.block(None),
            Tag::Heading { .. } => self.block(Some(Style::Bold)),
            Tag::BlockQuote(_) => self.block(Some(Style::Quote)),
            Tag::CodeBlock(kind) => {
                let info = if let CodeBlockKind::Fenced(info) = &kind { info } else { "" };
                let language = info
                    .chars()
                    .take_while(|c| c.is_ascii_alphanumeric() || "+#-".contains(*c))
                    .take(20)
                    .collect();
                self.block(Some(Style::Pre { language }))
            }
            Tag::List(first) => {
                self.gap(if self.lists.is_empty() { 2 } else { 1 });
                self.lists.push(first);
                None
            }
            Tag::Item => {
                self.marker();
                None
            }
            Tag::TableHead | Tag::TableRow => {
                self.gap(1);
                self.columns = 0;
                (tag == Tag::TableHead).then_some(Style::Bold)
            }
            Tag::TableCell => {
                self.write(if self.columns > 0 { " | " } else { "" });
                self.columns += 1;
                None
            }
            Tag::Strong => Some(Style::Bold),
            Tag::Emphasis => Some(Style::Italic),
            Tag::Strikethrough => Some(Style::Strikethrough),
            Tag::Link {
                link_type: pulldown_cmark::LinkType::Autolink | pulldown_cmark::LinkType::Email,
                ..
            } => None,
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                // Only web links hide behind a label. Others, `tg://` among them, are written out.
                let is_web = dest_url.len() <= URL_BYTES
                    && url::Url::parse(&dest_url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
                let can_hide = is_web && !self.is_in_link();
                afterword = Some(dest_url.to_string()).filter(|url| !url.is_empty());
                can_hide.then(|| Style::Link { url: dest_url.into_string() })
            }
            _ => None,
        };
        let style = style.filter(|style| !self.styles.contains(style));
        self.tags.push((style.is_some(), afterword));
        self.styles.extend(style);
    }

    fn end(&mut self, tag: TagEnd) {
        let (added_style, afterword) = self.tags.pop().unwrap_or_default();
        let style = if added_style { self.styles.pop() } else { None };
        let last_span = self.open.get(self.styles.len()).map(|index| &self.piece.spans[*index]);
        let has_label = last_span.is_some_and(|span| {
            Some(&span.style) == style.as_ref() && !self.piece.text[span.start..span.end].trim().is_empty()
        });
        self.open.truncate(self.styles.len());
        match afterword {
            Some(url) if style.is_none() => self.write(&format!(" ({url})")),
            Some(url) if !has_label => self.write(&url),
            _ => {}
        }
        match tag {
            TagEnd::List(_) => {
                self.lists.pop();
                self.at_marker = false;
                self.gap(if self.lists.is_empty() { 2 } else { 1 });
            }
            TagEnd::Paragraph
            | TagEnd::Heading(_)
            | TagEnd::CodeBlock
            | TagEnd::HtmlBlock
            | TagEnd::BlockQuote(_)
            | TagEnd::Table => self.gap(2),
            _ => {}
        }
    }

    fn block(&mut self, style: Option<Style>) -> Option<Style> {
        self.gap(2);
        style
    }

    fn marker(&mut self) {
        self.at_marker = false;
        self.gap(1);
        let indent = "   ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENTS));
        let marker = match self.lists.last_mut() {
            Some(Some(number)) => format!("{indent}{}. ", std::mem::replace(number, *number + 1)),
            _ => format!("{indent}• "),
        };
        self.write(&marker);
        self.at_marker = true;
    }

    /// Code may be inside a quotation only, so other styles pause around it.
    fn code(&mut self, code: &str) {
        if self.is_in_link() {
            return self.write(code);
        }
        let quote = self.styles.iter().filter(|style| **style == Style::Quote).cloned();
        let around = quote.chain([Style::Code]).collect();
        let outer = std::mem::replace(&mut self.styles, around);
        self.write(code);
        self.open.pop();
        self.styles = outer;
    }

    fn is_in_link(&self) -> bool {
        self.styles.iter().any(|style| matches!(style, Style::Link { .. }))
    }

    fn gap(&mut self, line_ends: usize) {
        if !self.at_marker {
            self.owed = self.owed.max(line_ends);
        }
    }

    fn write(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let Piece { text: page, spans } = &mut self.piece;
        let present = page.bytes().rev().take(2).take_while(|byte| *byte == b'\n').count();
        if !page.is_empty() {
            page.extend(std::iter::repeat_n('\n', self.owed.saturating_sub(present)));
        }
        (self.owed, self.at_marker) = (0, false);

        let continuing = self
            .open
            .iter()
            .zip(&self.styles)
            .take_while(|(index, style)| spans[**index].style == **style)
            .count();
        self.open.truncate(continuing);
        for style in &self.styles[continuing..] {
            self.open.push(spans.len());
            spans.push(Span { start: page.len(), end: page.len(), style: style.clone() });
        }
        page.push_str(text);
        for index in &self.open {
            spans[*index].end = page.len();
        }
    }
}
