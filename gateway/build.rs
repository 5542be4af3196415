fn main() {
    // `include_dir!` does not notice a file that is added to the folder.
    println!("cargo::rerun-if-changed=template");
    println!("cargo::rerun-if-changed=catalog");
    println!("cargo::rerun-if-changed=console");
    println!("cargo::rerun-if-changed=catalog-template");
}
