// Checks each argument, a list of verbs in JSON, against jambonz's own schemas.
import { validate } from "@jambonz/verb-specifications";

const logger = { debug() {}, info() {}, error() {} };
const answers = process.argv.slice(2);
for (const answer of answers) validate(logger, JSON.parse(answer));
console.log(answers.length);
