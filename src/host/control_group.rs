//! What the process's control groups allow it, in version 1, version 2 or a mix of both.
//!
//! Cpusets need no reading, since the kernel applies them to the affinity mask.

use std::fs;
use std::path::{Path, PathBuf};

/// Version 1 shows the lack of a limit as a number near 2^63.
const NO_LIMIT: u64 = 1 << 62;

/// The lowest limits of the process's own group and of those above it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ControlGroup {
    /// The quota of processor time, in cores.
    pub cpus: Option<f64>,
    /// The bytes at which the kernel kills or throttles the group.
    pub memory: Option<u64>,
}

impl ControlGroup {
    pub fn of_this_process() -> Self {
        Self::under(Path::new("/"))
    }

    /// A file that cannot be read sets no limit.
    fn under(root: &Path) -> Self {
        let (for_cpu, for_memory) = (groups_for(root, "cpu"), groups_for(root, "memory"));
        Self {
            cpus: for_cpu.iter().filter_map(|it| quota(it)).reduce(f64::min),
            memory: for_memory.iter().filter_map(|it| memory_limit(it)).min(),
        }
    }
}

/// The directories of the process's groups that have this controller.
pub(super) fn groups_for(root: &Path, controller: &str) -> Vec<PathBuf> {
    let [groups, mounts] = ["cgroup", "mountinfo"].map(|it| read(&root.join("proc/self"), it));
    let mounts = mounts.lines().filter_map(Mount::parse);
    mounts
        .flat_map(|mount| mount.groups(root, controller, &groups))
        .collect()
}

fn read(directory: &Path, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(directory.join(name)).unwrap_or_default()).into_owned()
}

fn quota(group: &Path) -> Option<f64> {
    let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
    let text = files.map(|name| read(group, name)).concat();
    // "max" and -1 stand for no quota.
    let mut numbers = text.split_whitespace().map(str::parse::<u64>);
    let (quota, period) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    (quota > 0 && period > 0).then(|| quota as f64 / period as f64)
}

fn memory_limit(group: &Path) -> Option<u64> {
    let own = ["memory.max", "memory.high", "memory.limit_in_bytes"].map(|name| read(group, name));
    // Version 1 also tells the limit of the groups that a container cannot see.
    let statistics = read(group, "memory.stat");
    let inherited =
        (statistics.lines()).find_map(|line| line.strip_prefix("hierarchical_memory_limit "));
    let all = own.iter().map(String::as_str).chain(inherited);
    let limits = all.filter_map(|text| text.trim().parse().ok());
    limits.filter(|&limit| limit < NO_LIMIT).min()
}

/// A hierarchy of groups, or a part of one, as `mountinfo` lists it.
struct Mount<'a> {
    /// The group that is mounted, as seen from the process's namespace.
    group: PathBuf,
    point: PathBuf,
    /// `None` for version 2, which has one hierarchy for all controllers.
    controllers: Option<&'a str>,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (place, source) = line.split_once(" - ")?;
        let controllers = match Vec::from_iter(source.split(' '))[..] {
            ["cgroup2", ..] => None,
            ["cgroup", _, options] => Some(options),
            _ => return None,
        };
        let mut paths = place.split(' ').skip(3).map(unescape);
        Some(Self {
            group: paths.next()?,
            point: paths.next()?,
            controllers,
        })
    }

    /// The directories of the process's group and of those above it, as far as they are mounted.
    fn groups(&self, root: &Path, controller: &str, membership: &str) -> Vec<PathBuf> {
        let has_it = |list: &str| list.split(',').any(|name| name == controller);
        let own = membership.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            let is_mounted = match self.controllers {
                None => controllers.is_empty(),
                Some(mounted) => has_it(mounted) && has_it(controllers),
            };
            is_mounted.then_some(Path::new(group))
        });
        let below = match own.map(|own| own.strip_prefix(&self.group)) {
            Some(Ok(below)) if !below.starts_with("..") => below,
            // It was mounted outside the namespace, which hides the way from there to this group.
            Some(Err(_)) if self.group.ends_with("..") => Path::new(""),
            _ => return Vec::new(),
        };
        let top = root.join(self.point.strip_prefix("/").unwrap_or(&self.point));
        below.ancestors().map(|group| top.join(group)).collect()
    }
}

/// The kernel writes these four characters in octal.
fn unescape(path: &str) -> PathBuf {
    let escapes = [
        (r"\040", " "),
        (r"\011", "\t"),
        (r"\012", "\n"),
        (r"\134", r"\"),
    ];
    let replace = |path: String, (code, character)| path.replace(code, character);
    escapes.into_iter().fold(path.to_owned(), replace).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIMITED: &str = "9223372036854771712";

    fn mount(group: &str, point: &str, kind: &str, options: &str) -> String {
        format!("40 36 0:36 {group} {point} rw,relatime shared:9 - {kind} cgroup {options}\n")
    }

    fn unified(group: &str) -> String {
        mount(group, "/cg", "cgroup2", "rw,nsdelegate")
    }

    fn limits(own: &str, mounts: &str, files: &[(&str, &str)]) -> (Option<f64>, Option<u64>) {
        let root = tempfile::tempdir().unwrap();
        let mounts = format!("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mounts}");
        let process = [("proc/self/cgroup", own), ("proc/self/mountinfo", &mounts)];
        for (name, content) in process.iter().chain(files) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{content}\n")).unwrap();
        }
        let found = ControlGroup::under(root.path());
        (found.cpus, found.memory)
    }

    #[test]
    fn the_lowest_limit_of_nested_groups_counts() {
        let files = [
            ("cg/pods/cpu.max", "150000 100000"),
            ("cg/pods/memory.max", "9000"),
            ("cg/pods/a:b/cpu.max", "max 100000"),
            ("cg/pods/a:b/memory.max", "max"),
            ("cg/pods/a:b/memory.high", "8000"),
            ("cg/pods/a:b/c/cpu.max", "40000 10000"),
            ("cg/pods/other/memory.max", "1"),
        ];
        let found = |own| limits(own, &unified("/"), &files);
        assert_eq!(found("0::/pods/a:b/c"), (Some(1.5), Some(8000)));
        assert_eq!(found("0::/pods"), (Some(1.5), Some(9000)));
        assert_eq!(found("0::/"), (None, None));
    }

    #[test]
    fn a_container_finds_its_group_with_and_without_a_namespace() {
        let files = [("cg/cpu.max", "50000 100000"), ("cg/memory.max", "7000")];
        for (own, mounted, applies) in [
            ("0::/", "/", true),
            ("0::/docker/1f", "/docker/1f", true),
            (r"0::/a\x2db c/payload", r"/a\134x2db\040c", true),
            ("0::/", "/../..", true),
            ("0::/../elsewhere", "/", false),
            ("0::/docker/1fe", "/docker/1f", false),
        ] {
            let expected = (applies.then_some(0.5), applies.then_some(7000));
            assert_eq!(limits(own, &unified(mounted), &files), expected, "{own}");
        }
    }

    #[test]
    fn version_1_has_a_hierarchy_for_each_controller() {
        let own = "5:cpuset:/set\n4:memory:/docker/1f\n3:cpu,cpuacct:/a/b\n1:name=systemd:/\n0::/";
        let mounts = [
            mount("/", "/cg/cpuset", "cgroup", "rw,cpuset"),
            mount("/", "/cg/cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
            mount("/docker/1f", "/cg/memory", "cgroup", "rw,memory"),
            mount("/", "/cg/unified", "cgroup2", "rw"),
        ];
        let found = |quota, limit, inherited| {
            let statistics = format!("rss 5\nhierarchical_memory_limit {inherited}");
            let files = [
                ("cg/cpu,cpuacct/a/cpu.cfs_quota_us", quota),
                ("cg/cpu,cpuacct/a/cpu.cfs_period_us", "100000"),
                ("cg/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1"),
                ("cg/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000"),
                ("cg/memory/memory.limit_in_bytes", limit),
                ("cg/memory/memory.stat", &statistics),
            ];
            limits(own, &mounts.concat(), &files)
        };
        assert_eq!(found("-1", UNLIMITED, UNLIMITED), (None, None));
        assert_eq!(found("25000", "600", "600"), (Some(0.25), Some(600)));
        assert_eq!(found("200000", UNLIMITED, "500"), (Some(2.0), Some(500)));
    }

    #[test]
    fn files_that_are_missing_or_odd_set_no_limit() {
        assert_eq!(limits("", "", &[]), (None, None));
        let files = [("cg/cpu.max", "5 0"), ("cg/memory.max", "")];
        assert_eq!(limits("0::/", &unified("/"), &files), (None, None));
    }
}
