//! Seeded abuse of the real binary. `TORTURE=long` runs it at full length, and `TORTURE_SEED` picks another course.

mod clock;
mod excess;
mod kills;
mod outages;
mod parsers;
mod proxy;

fn length<T>(short: T, long: T) -> T {
    if std::env::var("TORTURE").is_ok_and(|length| length == "long") { long } else { short }
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(
        std::env::var("TORTURE_SEED").map_or(1, |seed| seed.parse().expect("TORTURE_SEED is a number")),
    )
}
