//! `caligo serve store`

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;

use caligo_store::{Address, Connecting, Location, Store};
use caligo_testkit::Minio;
use rustix::process::Signal;

use crate::rig::{Device, run};
use crate::server::Server;

fn client(line: &str) -> Arc<dyn Store> {
    Location::parse(line.as_ref()).unwrap().open(&Connecting::default()).unwrap()
}

#[test]
fn a_location_and_its_blobs_outlive_a_restart() {
    let device = Device::blank();
    let serve = |port: u16| format!("serve store --data data --listen 127.0.0.1:{port}");
    let first = Server::start(&device, device.command(&serve(0)));
    let (line, port, store) = (first.line.clone(), first.port(), client(&first.line));
    store.put("blob", b"kept").unwrap();
    device.fails(&serve(0), 5, "another server");
    device.fails(&serve(port).replace(" data ", " other "), 5, "is in use");
    first.stop(Signal::TERM);

    let second = Server::start(&device, device.command(&serve(port)));
    assert_eq!(second.line, line);
    assert_eq!(store.read("blob", 0..9).unwrap().unwrap(), b"kept");
    second.stop(Signal::INT);
    let credential = line.rsplit('/').next().unwrap();
    assert!(!fs::read_to_string(device.path("err")).unwrap().contains(credential));
}

#[test]
fn the_flags_reach_the_server() {
    let device = Device::blank();
    let command = device.command(
        "serve store --data data --listen 127.0.0.1:0 --metrics 127.0.0.1:0 --advertise localhost \
         --quota 1k --max-frame 64k --max-connections 9 --idle-time 5m --json",
    );
    let server = Server::start(&device, command);
    let printed: serde_json::Value = serde_json::from_str(&server.line).unwrap();
    let address: Address = printed["location"].as_str().unwrap().parse().unwrap();
    assert_eq!(address.host(), "localhost");
    let store = client(&address.via("127.0.0.1", address.port()).unwrap().secret_line());
    assert!(store.put("blob", &[0; 2000]).unwrap_err().to_string().contains("--quota"));
    assert!(store.put("blob", &[0; 70_000]).unwrap_err().to_string().contains("--max-frame"));
    let place = printed["metrics"].as_str().unwrap().split('/').nth(2).unwrap();
    let mut tcp = TcpStream::connect(place).unwrap();
    tcp.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(tcp).unwrap().contains("caligo_store_quota_bytes 1024\n"));
}

#[test]
fn senseless_settings_are_wrong_usage() {
    let device = Device::blank();
    for (flags, words) in [
        ("--data gs://bucket", "not a kind of location"),
        ("--data data --max-frame 1k", "64KiB"),
        ("--data data --max-connections 0", "above zero"),
        ("--data data --idle-time 0s", "above zero"),
        ("--data data --identity keys", "--identity"),
        ("--data data --listen 7461", "HOST:PORT"),
        ("--data data --listen 127.0.0.1:0 --advertise a,b", "--advertise"),
    ] {
        device.fails(&format!("serve store {flags}"), 2, words);
    }
}

#[test]
#[ignore = "needs minio"]
fn a_served_bucket_holds_blobs_and_no_identity() {
    let (device, minio) = (Device::blank(), Minio::start());
    let serve = |data: &str, port: u16| {
        let mut command =
            device.command(&format!("serve store --data {data} --listen 127.0.0.1:{port}"));
        command.envs(minio.variables());
        command
    };
    let data = minio.location("vault");
    run(&mut serve("s3://absent", 0)).exits(1, "no such bucket");
    run(serve(&data, 0).env("AWS_SECRET_ACCESS_KEY", "wrong")).exits(3, "refused access");

    let first = Server::start(&device, serve(&data, 0));
    let (line, port) = (first.line.clone(), first.port());
    client(&line).put("blob", b"x").unwrap();
    first.stop(Signal::TERM);
    assert_eq!(Server::start(&device, serve(&data, port)).line, line);
    let names: Vec<_> = minio.store("").list("").unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["vault/blob"]);
}
