// An OAuth 2 issuer on loopback. It prints its port, and then obeys a line of JSON at a time.
// With a file of a key and its certificate as its argument, it speaks https.

const console = require("node:console");
const process = require("node:process");
const readline = require("node:readline");
const { HttpServer, OAuth2Issuer, OAuth2Service } = require("oauth2-mock-server");
const { readFileSync } = require("node:fs");
const { Buffer } = require("node:buffer");

async function main() {
  const pem = process.argv[2] && readFileSync(process.argv[2]);
  const state = { claims: {}, seconds: 3600, down: false, tokens: [] };
  let service;

  // From here on, the earlier keys are not published.
  async function rotate(algorithm) {
    const issuer = new OAuth2Issuer();
    issuer.url = "https://issuer.test";
    await issuer.keys.generate(algorithm);
    service = new OAuth2Service(issuer);
    service.on("beforeTokenSigning", (token, request) => {
      const [sub] = Buffer.from(request.headers.authorization.split(" ")[1], "base64").toString().split(":");
      Object.assign(token.payload, { sub, aud: "skidway", exp: token.payload.iat + state.seconds }, state.claims);
    });
    service.on("beforeResponse", (response) => {
      response.body.expires_in = state.seconds;
      state.tokens.push(response.body.access_token);
    });
  }

  function handle(request, response) {
    if (state.down && request.url === "/jwks") {
      response.writeHead(503).end();
    } else {
      service.requestHandler(request, response);
    }
  }

  await rotate("ES256");
  const server = new HttpServer(handle, pem && { key: pem, cert: pem });
  await server.start(0, "127.0.0.1");
  console.log(server.address().port);
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { algorithm, ...changes } = JSON.parse(line);
    Object.assign(state, changes);
    if (algorithm) await rotate(algorithm);
    console.log(JSON.stringify(state.tokens));
  }
  process.exit();
}

main();
