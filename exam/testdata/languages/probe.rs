// As go/main.go, in Rust.
use std::hash::{BuildHasher, Hasher};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[link(wasm_import_module = "brig")]
extern "C" {
    fn random() -> f64;
}

static mut ROW: [f64; 5] = [0.0; 5];

#[no_mangle]
pub extern "C" fn describe() -> *const u8 {
    concat!(
        r#"{"abi": 1, "ticks": 3, "tick_ms": 1, "actions": [{"name": "u"}],
        "observed": [{"name": "scenario"}, {"name": "entropy"}, {"name": "time"}, {"name": "host"}]}"#,
        "\0"
    )
    .as_ptr()
}

#[no_mangle]
pub unsafe extern "C" fn start() -> *const f64 {
    let entropy = std::collections::hash_map::RandomState::new().build_hasher().finish();
    std::thread::sleep(Duration::from_secs(3600));
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let host = std::fs::read_dir("/").iter().count() + std::env::vars().count();
    ROW = [random(), entropy as f64, time, host as f64, 0.0];
    std::ptr::addr_of!(ROW).cast()
}

#[no_mangle]
pub unsafe extern "C" fn step() -> i32 {
    println!("a line for nobody");
    assert!(ROW[4] >= 0.0, "backwards");
    1
}

#[no_mangle]
pub unsafe extern "C" fn reason() -> *const u8 {
    Box::leak(format!("u was {:.1}\0", ROW[4]).into_boxed_str()).as_ptr()
}
