//! A picture of who has been introduced to whom. Offers that were not taken up are no one else's business, and are left out.

use std::collections::HashMap;
use std::f64::consts::PI;

use axum::extract::Query;
use serde_json::{Map, Value, json};

use super::view::Paging;
use crate::store::Db;
use crate::web::State;
use crate::web::error::Answer;

const SIZE: [f64; 2] = [900.0, 560.0];
/// Room for a name beside a point at the edge.
const MARGIN: [f64; 2] = [60.0, 30.0];
const STEPS: u32 = 250;

pub async fn page(web: State, Query(paging): Query<Paging>) -> Answer {
    let look = move |db: &Db| {
        let rows = db.objects(
            "SELECT introductions.id, created_at, origin, one.id AS one_id, one.name AS one, other.id AS other_id, other.name AS other,
                    (SELECT max(has_met) FROM sides WHERE introduction_id = introductions.id) AS has_met
             FROM introductions INDEXED BY introductions_made CROSS JOIN sides ON introduction_id = introductions.id AND is_first
             JOIN members one ON one.id = member_id JOIN members other ON other.id = other_id
             WHERE stage IN ('made', 'followed_up') AND introductions.id < ? ORDER BY introductions.id DESC LIMIT ?",
            paging.bounds(),
        )?;
        Ok(
            json!({ "picture": picture(&rows[..rows.len().min(super::view::PAGE)]), "list": paging.page(rows) }),
        )
    };
    web.console("introductions", web.store.read(look).await?)
}

fn picture(rows: &[Map<String, Value>]) -> Value {
    let (mut people, mut places) = (Vec::new(), HashMap::new());
    let mut place = |row: &Map<String, Value>, side: &str| {
        let id = row[&format!("{side}_id")].clone();
        *places.entry(id.as_i64()).or_insert_with(|| {
            people.push((id, row[side].as_str().unwrap_or_default().to_owned()));
            people.len() - 1
        })
    };
    let edges: Vec<[usize; 2]> = rows.iter().map(|row| [place(row, "one"), place(row, "other")]).collect();
    let points = lay_out(people.len(), &edges);
    let nodes = people.iter().enumerate().map(|(index, (id, name))| {
        let (label, ties) = (
            crate::text::clip(name.split(' ').next().unwrap_or_default(), 12),
            edges.iter().filter(|edge| edge.contains(&index)).count(),
        );
        json!({ "id": id, "name": name, "label": label, "at": points[index], "radius": 5 + ties.min(6) })
    });
    let lines = edges.iter().zip(rows).map(|([one, other], row)| json!({ "from": points[*one], "to": points[*other], "has_met": row["has_met"] }));
    json!({ "size": SIZE, "nodes": Vec::from_iter(nodes), "lines": Vec::from_iter(lines) })
}

/// Points push each other away, ties pull, and the middle pulls on all. The same ties give the same picture.
fn lay_out(count: usize, edges: &[[usize; 2]]) -> Vec<[i64; 2]> {
    // A sunflower's spiral spreads them evenly to start with.
    let seed =
        |index: f64| [f64::cos, f64::sin].map(|turn| index.sqrt() * turn(index * PI * (3.0 - 5f64.sqrt())));
    let mut points: Vec<[f64; 2]> = (0..count).map(|index| seed(index as f64 + 0.5)).collect();
    for step in 0..STEPS {
        let mut forces: Vec<[f64; 2]> = points.iter().map(|[x, y]| [-0.45 * x, -0.9 * y]).collect();
        let mut push = |one: usize, other: usize, strength: fn(f64) -> f64| {
            let gap = [0, 1].map(|axis| points[one][axis] - points[other][axis]);
            let strength = strength((gap[0] * gap[0] + gap[1] * gap[1]).max(1e-4));
            for axis in 0..2 {
                forces[one][axis] += gap[axis] * strength;
                forces[other][axis] -= gap[axis] * strength;
            }
        };
        (0..count).for_each(|one| (0..one).for_each(|other| push(one, other, |square| 1.0 / square)));
        edges.iter().for_each(|[one, other]| push(*one, *other, |square| -0.7 * square.sqrt()));
        let reach = 1.0 - f64::from(step) / f64::from(STEPS);
        for (point, force) in points.iter_mut().zip(forces) {
            let scale = reach * reach / force[0].hypot(force[1]).max(1.0);
            *point = [0, 1].map(|axis| point[axis] + force[axis] * scale);
        }
    }
    // A handful stay near the middle instead of filling the frame.
    let extent = [0, 1].map(|axis| points.iter().map(|point| point[axis].abs()).fold(3.0, f64::max));
    let fit = |point: &[f64; 2]| {
        [0, 1].map(|axis| {
            (SIZE[axis] / 2.0 + point[axis] / extent[axis] * (SIZE[axis] / 2.0 - MARGIN[axis])) as i64
        })
    };
    points.iter().map(fit).collect()
}
