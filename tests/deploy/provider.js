// An OpenID provider on loopback. Any password will do, and a login's name is its one group.
import Provider from "oidc-provider";

const [port, client_secret, redirect] = process.argv.slice(2);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "tailgate", client_secret, redirect_uris: [redirect] }],
  claims: { email: ["email"], groups: ["groups"], profile: [] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, groups: [sub] }),
  }),
});
provider.use(async (context, next) => {
  await next();
  // Its own pages would fetch a font.
  if (typeof context.body === "string") context.body = context.body.replace(/@import url.*/g, "");
});
provider.listen(port, "127.0.0.1");
