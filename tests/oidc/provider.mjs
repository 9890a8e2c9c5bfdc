// node provider.mjs MODULES ISSUER PEOPLE REDIRECT...
// PEOPLE is a JSON file with the groups of each login. It is read at each question, so that a test can change it.
import {readFileSync} from 'node:fs';

const [modules, issuer, people, ...redirects] = process.argv.slice(2);
const {default: Provider} = await import(`${modules}/oidc-provider/lib/index.js`);

const provider = new Provider(issuer, {
  clients: [{
    client_id: 'afterimage', client_secret: 'client-secret', redirect_uris: redirects,
    grant_types: ['authorization_code', 'refresh_token'],
  }],
  claims: {openid: ['sub'], profile: ['preferred_username'], groups: ['groups']},
  pkce: {required: () => true},
  issueRefreshToken: () => true,
  ttl: {AccessToken: 16, IdToken: 60},
  findAccount(_, login) {
    const groups = JSON.parse(readFileSync(people))[login];
    return groups && {accountId: login, claims: () => ({sub: login, preferred_username: login, groups})};
  },
});

// Its pages name a font on another host.
provider.use(async (ctx, next) => {
  await next();
  if (typeof ctx.body === 'string') ctx.body = ctx.body.replaceAll(/@import url\(.*?\);/g, '');
});

provider.listen(new URL(issuer).port, '127.0.0.1');
