// The page of `partwise view` while its files cannot be shown.

import { element, pageData, watchFiles } from "../../export/web/dom.js";

const { error, version } = pageData();
const waiting = element("p.faint", {}, "The result will be shown again as soon as it can be.");
document.body.append(element("main", {}, element("div.notice", { role: "alert" }, element("p", {}, error), waiting)));
watchFiles(version, (isReachable) => (waiting.hidden = !isReachable));
