return { cmd = { "safecuda", "lsp" }, filetypes = { "safecuda" }, root_markers = { ".git" } }
