//! Where the records go if no setting says: onto the volume that will outlast the container.

pub const VOLUME: &str = "/var/lib/kafka/data";

/// Each place where people mount a volume for the records, and the data directory that it gives.
const PLACES: [(&str, &str); 6] = [
    // Where Kafka's image writes if it is not told where, and where the Debian package does.
    ("/tmp/kafka-logs", "/tmp/kafka-logs"),
    ("/tmp/kraft-combined-logs", "/tmp/kraft-combined-logs"),
    ("/var/lib/skidway", "/var/lib/skidway"),
    (VOLUME, VOLUME),
    // The image's own volume covers `data` in this one.
    ("/var/lib/kafka", "/var/lib/kafka/kafka-logs"),
    // Last, because a container with a read-only root is often given scratch space there.
    ("/tmp", "/tmp/kafka-logs"),
];

/// `mounts` is the text of `/proc/self/mountinfo`.
pub fn data_dir(mounts: &str) -> &'static str {
    let lasting = Vec::from_iter(mounts.lines().filter_map(place_of_lasting_volume));
    let found = PLACES.iter().find(|(place, _)| lasting.contains(place));
    found.map_or(VOLUME, |(_, directory)| directory)
}

fn place_of_lasting_volume(line: &str) -> Option<&str> {
    let (mount, file_system) = line.split_once(" - ")?;
    let mut fields = mount.split(' ').skip(3);
    let (source, place) = (fields.next()?, fields.next()?);
    // Docker, Podman and containerd give a random name to a volume that goes with its container.
    let name = source.trim_end_matches("/_data").rsplit('/').next()?;
    let is_anonymous = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    (!is_anonymous && !file_system.starts_with("tmpfs ")).then_some(place)
}

#[test]
fn the_records_go_onto_the_volume_that_outlasts_the_container() {
    let mount = |source: &str, place: &str, kind: &str| {
        format!("90 80 254:0 {source} {place} rw,relatime master:1 - {kind} /dev/vda rw\n")
    };
    let named = |place| mount("/var/lib/docker/volumes/kept/_data", place, "ext4");
    let random = "0f".repeat(32);
    let of_docker = mount(&format!("/docker/volumes/{random}/_data"), VOLUME, "ext4");
    let of_containerd = mount(&format!("/cri/volumes/{random}"), VOLUME, "xfs");
    let scratch = mount("/pods/a/volumes/kubernetes.io~empty-dir/t", "/tmp", "xfs");
    for (mounts, expected) in [
        (mount("/", VOLUME, "ext4") + &scratch, VOLUME),
        (named(VOLUME) + &named("/var/lib/kafka"), VOLUME),
        (mount("/", "/tmp", "tmpfs") + &of_docker, VOLUME),
        (named("/tmp") + &of_docker, "/tmp/kafka-logs"),
        (named("/var/lib/skidway") + &of_docker, "/var/lib/skidway"),
        (
            named("/tmp/kraft-combined-logs") + &named(VOLUME),
            "/tmp/kraft-combined-logs",
        ),
        (
            named("/var/lib/kafka") + &of_containerd + &scratch,
            "/var/lib/kafka/kafka-logs",
        ),
    ] {
        assert_eq!(data_dir(&mounts), expected, "{mounts}");
    }
}
