//! Tool calls that a model wrote into its reply, because the server did not parse them out.

use serde_json::{Map, Value};

use crate::engine::message::{Function, ToolCall};

/// How the chat templates of Hermes, Qwen, Llama, Mistral, DeepSeek, Gemma and others open a call.
const OPENERS: [&str; 9] = [
    "<tool_call",
    "</tool_call",
    "<function=",
    "<function_call",
    "<invoke name",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<｜tool",
    "```tool_",
];
/// Only so many braces are tried as JSON, which bounds the work on a reply that is full of them.
const MAX_OBJECTS: usize = 32;

/// Where the first written call in `text` starts, whether or not it is well formed.
pub fn call_start(text: &str) -> Option<usize> {
    let tagged = OPENERS.iter().filter_map(|opener| text.find(opener));
    tagged.chain(objects(text).find(|(_, object)| function_in(object).is_some()).map(|(at, _)| at)).min()
}

/// The calls in `text` that can be read.
pub fn parse(text: &str) -> Vec<ToolCall> {
    let functions: Vec<Function> = match text.split_once("<function=") {
        Some((_, rest)) => rest.split("<function=").filter_map(tagged_function).collect(),
        None => objects(text).filter_map(|(_, object)| function_in(&object)).collect(),
    };
    functions.into_iter().map(ToolCall::new).collect()
}

/// The JSON objects in `text`, with where each starts.
fn objects(text: &str) -> impl Iterator<Item = (usize, Map<String, Value>)> {
    text.match_indices('{').take(MAX_OBJECTS).filter_map(|(at, _)| {
        Some((at, serde_json::Deserializer::from_str(&text[at..]).into_iter().next()?.ok()?))
    })
}

/// `{"name": …, "arguments": …}`. Llama says `parameters`, and a call without arguments may have neither.
fn function_in(object: &Map<String, Value>) -> Option<Function> {
    let name = object.get("name")?.as_str()?;
    let arguments = match object.get("arguments").or(object.get("parameters")) {
        Some(Value::String(encoded)) => serde_json::from_str::<Map<_, _>>(encoded).ok()?,
        Some(Value::Object(arguments)) => arguments.clone(),
        None if object.len() == 1 && name.contains('_') => Map::new(),
        _ => return None,
    };
    Some(Function { name: name.into(), arguments: Value::from(arguments).to_string() })
}

/// What follows `<function=`: a name, then a JSON object or `<parameter=key>value</parameter>` for each argument.
fn tagged_function(text: &str) -> Option<Function> {
    let (name, body) = text.split_at(text.find(['>', '{', ' ', '('])?);
    let arguments: Map<String, Value> = if body.contains("<parameter=") {
        let parameter = |text: &str| {
            let (key, value) = text.split_once("</parameter>")?.0.split_once('>')?;
            Some((key.to_owned(), Value::from(value.trim())))
        };
        body.split("<parameter=").skip(1).map(parameter).collect::<Option<_>>()?
    } else if body.contains('{') {
        objects(body).next()?.1
    } else {
        Map::new()
    };
    Some(Function { name: name.trim_matches('"').into(), arguments: Value::from(arguments).to_string() })
}
