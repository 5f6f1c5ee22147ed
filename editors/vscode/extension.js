// Starts `safecuda lsp` for .scu files.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const [command, ...args] = workspace.getConfiguration("safecuda").get("command");
  client = new LanguageClient("safecuda", { command, args }, { documentSelector: [{ language: "safecuda" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
