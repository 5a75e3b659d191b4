//! An OCI image archive: the binary, its licences and Mozilla's certificate authorities.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use super::VERSION;
use super::prefix::{BINARY, DOC, LICENCES};
use crate::arch::Arch;
use crate::tools::apt;

/// Mozilla's authorities, and not the machine's own bundle, which may trust more.
const AUTHORITIES: &str = "/usr/share/ca-certificates/mozilla";
const TAR_OPTIONS: [&str; 4] = ["--owner=root:0", "--group=root:0", "--sort=name", "--mtime=@0"];

struct Layout<'a> {
    sh: &'a Shell,
    folder: &'a Path,
}

pub fn build(sh: &Shell, prefixes: &[(Arch, PathBuf)], archive: &Path) -> Result<()> {
    apt::install(&[("ca-certificates", None)])?;
    let work = sh.create_temp_dir()?;
    let (folder, layout) = (work.path(), Layout { sh, folder: work.path() });
    let manifests = prefixes.iter().map(|(arch, prefix)| layout.add_image(*arch, prefix));
    let mut image = layout.add_json("index", &index(&manifests.collect::<Result<Vec<_>>>()?))?;
    image["annotations"] = json!({
        "io.containerd.image.name": format!("localhost/fp-profile:{VERSION}"),
        "org.opencontainers.image.ref.name": VERSION,
    });
    sh.write_file(folder.join("index.json"), index(&[image]).to_string())?;
    sh.write_file(folder.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
    cmd!(sh, "chmod -R u=rwX,go=rX {folder}").quiet().run()?;
    Ok(cmd!(sh, "tar -cf {archive} -C {folder} {TAR_OPTIONS...} oci-layout index.json blobs")
        .quiet()
        .run()?)
}

impl Layout<'_> {
    /// Returns the descriptor of the image's manifest.
    fn add_image(&self, arch: Arch, prefix: &Path) -> Result<Value> {
        let layer = layer(self.sh, prefix)?;
        let config = json!({
            "os": "linux",
            "architecture": arch.debian(),
            "config": {"Entrypoint": ["/usr/bin/fp-profile"], "Cmd": ["daemon"], "Env": ["PATH=/usr/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", self.sha256(&layer)?)]},
        });
        let compressed = cmd!(self.sh, "gzip -n").stdin(layer).output()?.stdout;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": json_type("manifest"),
            "config": self.add_json("config", &config)?,
            "layers": [self.add_blob("application/vnd.oci.image.layer.v1.tar+gzip", &compressed)?],
        });
        let mut descriptor = self.add_json("manifest", &manifest)?;
        descriptor["platform"] = json!({"os": "linux", "architecture": arch.debian()});
        Ok(descriptor)
    }

    fn add_json(&self, kind: &str, document: &Value) -> Result<Value> {
        self.add_blob(&json_type(kind), document.to_string().as_bytes())
    }

    /// Returns the blob's descriptor.
    fn add_blob(&self, media_type: &str, bytes: &[u8]) -> Result<Value> {
        let digest = self.sha256(bytes)?;
        self.sh.write_file(self.folder.join("blobs/sha256").join(&digest), bytes)?;
        Ok(
            json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": bytes.len()}),
        )
    }

    fn sha256(&self, bytes: &[u8]) -> Result<String> {
        Ok(cmd!(self.sh, "sha256sum").stdin(bytes).read()?.trim_end_matches([' ', '-']).into())
    }
}

fn layer(sh: &Shell, prefix: &Path) -> Result<Vec<u8>> {
    let work = sh.create_temp_dir()?;
    let root = work.path();
    sh.copy_file(prefix.join(BINARY), sh.create_dir(root.join("usr/bin"))?)?;
    let doc = sh.create_dir(root.join("usr").join(DOC))?;
    LICENCES.iter().try_for_each(|file| sh.copy_file(prefix.join(DOC).join(file), &doc))?;
    sh.copy_file("/usr/share/doc/ca-certificates/copyright", doc.join("CERTIFICATES-LICENSE"))?;
    let certificates = sh.read_dir(AUTHORITIES)?.into_iter().map(|path| sh.read_file(path));
    let bundle = certificates.collect::<Result<Vec<_>, _>>()?.join("\n");
    sh.write_file(root.join("etc/ssl/certs/ca-certificates.crt"), bundle)?;
    cmd!(sh, "chmod -R u=rwX,go=rX {root}").quiet().run()?;
    Ok(cmd!(sh, "tar -c -C {root} {TAR_OPTIONS...} etc usr").output()?.stdout)
}

fn index(manifests: &[Value]) -> Value {
    json!({"schemaVersion": 2, "mediaType": json_type("index"), "manifests": manifests})
}

fn json_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}.v1+json")
}
