vim.filetype.add({ extension = { scu = "safecuda" } })
