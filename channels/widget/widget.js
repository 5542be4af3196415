// What a page embeds. It is a classic script, because a module cannot find its own tag.
{
  const tag = /** @type {HTMLScriptElement} */ (document.currentScript);
  const daemon = new URL(".", tag.src);
  import(new URL("widget/panel.js", daemon).href).then((panel) => panel.mount(daemon, tag.dataset));
}
