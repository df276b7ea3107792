//! Migrations and assets are embedded by macros, which do not notice a new file.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=assets");
}
