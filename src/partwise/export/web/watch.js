// A page that `partwise view` serves keeps up with its files.

const WATCH_MS = 1000;

/** Reload once the server's files are no longer at `version`. `reachable(isIt)` hears whether the server answers. */
export async function watchFiles(version, reachable) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, WATCH_MS));
    if (document.hidden) continue;
    const response = await fetch("version").catch(() => null);
    const latest = response?.ok ? await response.text().catch(() => null) : null;
    reachable(latest !== null);
    if (latest !== null && latest !== version) return location.reload();
  }
}
