# Reads containerd's configuration, and says why it would not look for mirrors in FOLDER, if it
# would not. VERSION is its major and minor version, or empty where that is not known. FILE is its
# configuration file, and FORMAT that file's version, or empty if there is no such file.

{
  gsub(/["' \t\r]/, "")
  sub(/#.*/, "")
}

/^\[/ {
  table = $0
  gsub(/[][]/, "", table)
  if (table ~ /\.registry\.(mirrors|configs|auths)\./) pulls_locally = 1
  if (table ~ /\.registry\.(mirrors\.|configs\..*\.tls$)/) has_inline_hosts = 1
  next
}

/=/ {
  key = (table == "" ? "" : table ".") substr($0, 1, index($0, "=") - 1)
  sub(/^plugins\.(io\.containerd\.(grpc\.v1\.cri(\.containerd)?|cri\.v1\.images)|cri)\./, "cri.", key)
  settings[key] = substr($0, index($0, "=") + 1)
  if (key ~ /^cri\.(use_local_image_pull|discard_unpacked_layers|image_pull_with_sync_fs)$/)
    pulls_locally += settings[key] == "true"
  if (key == "cri.disable_snapshot_annotations") pulls_locally += settings[key] == "false"
  if (key == "cri.max_concurrent_downloads") pulls_locally += settings[key] != "3"
}

function plain(path) {
  sub(/\/+$/, "", path)
  return path
}

END {
  if (settings["disabled_plugins"] ~ /[[,](io\.containerd\.grpc\.v1\.)?cri[],]/) {
    print "containerd has its CRI plugin disabled, so the kubelet uses some other runtime"
    exit
  }
  folder = plain(ENVIRON["FOLDER"])
  path = settings["cri.registry.config_path"]
  count = split(path, folders, ":")
  for (i = 1; i <= count; i++) if (plain(folders[i]) == folder) is_listed = 1

  # From 2.1 it pulls through its transfer service, which takes the whole list for one folder's
  # name, unless it has a setting that the service lacks.
  is_new_format = ENVIRON["FORMAT"] + 0 >= 3
  is_known = split(ENVIRON["VERSION"], version, ".") == 2
  transfers = !pulls_locally && (is_known ? version[1] * 100 + version[2] >= 201 : is_new_format)

  if (is_listed && (count == 1 || !transfers)) exit
  # A file does not show what it imports. containerd's own account of its settings does.
  if (!is_known && settings["imports"] !~ /^(\[\])?$/) exit
  if (path == "") why = "has no config_path"
  else if (is_listed) why = "cannot use two folders as its config_path"
  else why = "has the config_path " path
  printf "containerd %s, and would ignore the mirror. ", why
  if (has_inline_hosts)
    printf "FIRST move its registry.mirrors and tls tables to hosts.toml files: it refuses both at once. "
  # containerd 2 does not read this setting from a file of version 1.
  is_outdated = ENVIRON["FORMAT"] == 1 && version[1] >= 2
  if (is_outdated) printf "Convert %s to version 3, set ", ENVIRON["FILE"]
  else printf "In %s, set ", ENVIRON["FILE"]
  if (ENVIRON["FORMAT"] == "") printf "version = 2 and "
  if (is_new_format || is_outdated) plugin = "\"io.containerd.cri.v1.images\""
  else plugin = ENVIRON["FORMAT"] == 1 ? "cri" : "\"io.containerd.grpc.v1.cri\""
  printf "config_path = \"%s\" under [plugins.%s.registry], and restart containerd\n", folder, plugin
}
