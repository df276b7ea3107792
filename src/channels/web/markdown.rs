//! Markdown as HTML that can do nothing: markup stays text, pictures are not loaded, and only web links link.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub fn html(markdown: &str) -> String {
    // For each link or picture that is open, whether it was kept.
    let mut links = Vec::new();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .filter_map(|event| {
            Some(match event {
                Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
                Event::Start(Tag::HtmlBlock | Tag::Heading { .. }) => Event::Start(Tag::Paragraph),
                Event::End(TagEnd::HtmlBlock | TagEnd::Heading(_)) => Event::End(TagEnd::Paragraph),
                Event::Start(Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
                // Alignment would be an inline style, which the page's policy forbids.
                Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
                Event::Start(
                    Tag::Link { link_type, dest_url, id, .. } | Tag::Image { link_type, dest_url, id, .. },
                ) => {
                    let is_kept = !links.contains(&true)
                        && url::Url::parse(&dest_url)
                            .is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
                    links.push(is_kept);
                    is_kept.then(|| {
                        Event::Start(Tag::Link { link_type, title: dest_url.clone(), dest_url, id })
                    })?
                }
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    links.pop()?.then_some(Event::End(TagEnd::Link))?
                }
                other => other,
            })
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}
