// Forwards to a server through Express's compression, as Next.js rewrites and webpack-dev-server do.

import { request } from "node:http";
import compression from "compression";
import express from "express";

const proxy = express()
  .use(compression())
  .use((asked, answer) => {
    request(`http://${process.argv[2]}${asked.url}`, (upstream) => upstream.pipe(answer.writeHead(upstream.statusCode, upstream.headers))).end();
  })
  .listen(0, "127.0.0.1", () => console.log(`127.0.0.1:${proxy.address().port}`));
