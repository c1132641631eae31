// The command to run next. The page holds no path of its own, and knows only the way from itself.

const isOnWindows = location.protocol == "file:" && (/^\/[a-z]:/i.test(location.pathname) || location.host != "");

function word(part) {
  let text = part.way ?? part;
  if (part.way && location.protocol == "file:") {
    const address = new URL(part.way.split("/").map(encodeURIComponent).join("/"), location.href);
    text = (address.host && "//" + address.host) + decodeURIComponent(address.pathname).replace(/\/$/, "");
    if (isOnWindows) text = text.replace(/^\/(?=[a-z]:)/i, "");
  }
  if (/^[\w./:@+=-]+$/.test(text)) return text;
  return isOnWindows ? `"${text.replaceAll('"', '""')}"` : `'${text.replaceAll("'", "'\\''")}'`;
}

function showCommand(...more) {
  $("#command").textContent = [...data.command, ...more].map(word).join(" ");
  $("#copy").textContent = "Copy";
}

$("#copy")?.addEventListener("click", async () => {
  getSelection().selectAllChildren($("#command"));
  await navigator.clipboard.writeText($("#command").textContent);
  $("#copy").textContent = "Copied";
});
