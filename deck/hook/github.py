"""The rules for GitHub: `gh`, its API through any HTTP client, and its MCP tools."""

import re
from collections.abc import Mapping

from deck.hook.denial import FORCE, MERGE, PROTECTION, Denial
from deck.hook.options import Options
from deck.hook.scene import Scene

_GH = (
    "R,repo= X,method= f,raw-field= F,field= H,header= input= q,jq= t,template= p,preview="
    " hostname= cache= b,body= A,author-email= subject= match-head-commit= h,help disable-auto"
)
_BODIES = ("data", "data-raw", "data-binary", "data-urlencode", "json", "form")
_HTTP = {
    "curl": (
        "X,request= d,data= data-raw= data-binary= data-urlencode= json= F,form= T,upload-file="
        " G,get H,header= u,user= o,output= A,user-agent= e,referer= w,write-out= m= b= c= x= url="
    ),
    "wget": "method,request= post-data,body-data,data= post-file,body-file,form= header= O=",
}
_READS = ("GET", "HEAD", "OPTIONS")
_PULL_REQUEST = "a merge of a pull request"
_RULES = "a change to branch protection"


def check_gh(scene: Scene, folder: str, args: list[str], stdin: str) -> None:
    given = Options(_GH, args)
    words = given.operands
    if given.has("help"):
        return
    if words[:2] == ["pr", "merge"] and not given.has("disable-auto"):
        # Only GitHub knows its base, and the hook does not ask.
        raise Denial(MERGE, _PULL_REQUEST, words[2:])
    if words[:2] == ["pr", "checkout"]:
        scene.later(lambda: scene.repository(folder).switch(None))
    if words[:1] == ["api"] and words[1:]:
        fields = given.values("raw-field", "field")
        method = given.value("method") or ("POST" if fields or given.has("input") else "GET")
        _check_request(scene, folder, method, words[1], "\n".join([*fields, stdin]))


def check_http(scene: Scene, folder: str, argv: list[str], stdin: str) -> None:
    given = Options(_HTTP.get(argv[0], ""), argv[1:])
    urls, body = [*given.operands, *given.values("url")], given.values(*_BODIES)
    method = "PUT" if given.has("upload-file") else "POST" if body else "GET"
    if argv[0] not in _HTTP:  # HTTPie and its like: METHOD URL field=value...
        body = [word for word in urls if re.match(r"[\w-]+:?=(?!=)", word)]
        named = [
            word for word in urls if word.upper() in (*_READS, "PUT", "POST", "PATCH", "DELETE")
        ]
        method = named[0] if named else "POST" if body else "GET"
    method = given.value("request") or ("GET" if given.has("get") else method)
    for url in urls:
        _check_request(scene, folder, method, url, "\n".join([*body, stdin]))


def check_tool(scene: Scene, name: str, given: Mapping[str, object]) -> None:
    """`name` is `mcp__SERVER__TOOL`, and a server can be called anything."""
    tool = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name.rpartition("__")[2]).lower()
    if re.search(
        r"(^|_)merge_(a_)?(pull_request|pr|merge_request)$|accept_merge_request"
        r"|enable_\w*auto_?merge|enqueue_pull_request",
        tool,
    ):
        raise Denial(MERGE, _PULL_REQUEST)
    if re.search(
        r"(^|_)(create|update|delete|remove|set|add)_\w*(branch_protection|ruleset)", tool
    ):
        if "protection" in tool or "github" in name.lower():
            raise Denial(PROTECTION, _RULES)
    elif "repo" in given and tool.endswith(("push_files", "create_or_update_file", "delete_file")):
        _check_branch(scene, scene.folder, "a commit to", str(given.get("branch") or ""))
    elif "repo" in given and tool.endswith(("merge_branch", "merge_branches")):
        _check_branch(scene, scene.folder, "a merge into", str(given.get("base") or ""))


def _check_request(scene: Scene, folder: str, method: str, url: str, body: str) -> None:
    path = "/" + re.sub("(?i)%2f", "/", re.split("[?#]", url)[0]).strip("/")
    if method.upper() in _READS:
        return None
    if path.endswith("/graphql"):
        return _check_mutation(body)
    if re.search(r"/(orgs|enterprises)/[^/]+/rulesets(/|$)", path):
        raise Denial(PROTECTION, _RULES)
    # One variable often stands for both the owner and the repository.
    found = re.search(r"/repos/(?:\x00/(?!\x00)|[^/]+/[^/]+/)(.*)", path)
    rest = found[1] if found else ""
    if re.fullmatch(r"pulls/[^/]+/merge(-async)?", rest):
        raise Denial(MERGE, _PULL_REQUEST)
    if re.match(r"(branches/.+/protection|rulesets)(/|$)", rest):
        raise Denial(PROTECTION, _RULES)
    if rest == "merges":
        _check_branch(scene, folder, "a merge into", _field(body, "base"))
    elif rest.startswith("contents/"):
        _check_branch(scene, folder, "a commit to", _field(body, "branch"))
    elif ref := re.fullmatch(r"git/refs/heads/(.+)|branches/(.+)/rename", rest):
        _check_branch(scene, folder, "an update of", ref[1] or ref[2])
        if _field(body, "force") == "true":
            raise Denial(FORCE, "a force push", [ref[1]])
    return None


def _check_mutation(body: str) -> None:
    if not re.search(r"\bmutation\b", body):
        return
    if re.search(
        r"\b((merge|enqueue)PullRequest|enablePullRequestAutoMerge|mergeBranch)\s*\(", body
    ):
        raise Denial(MERGE, "a merge through GitHub's API")
    if re.search(r"\b(create|update|delete)(BranchProtectionRule|RepositoryRuleset)\s*\(", body):
        raise Denial(PROTECTION, _RULES)


def _check_branch(scene: Scene, folder: str, act: str, name: str) -> None:
    """With no name, GitHub takes the default branch."""
    protected = scene.repository(folder).protected
    branch = name.removeprefix("refs/heads/") or protected[0]
    if branch in protected:
        raise Denial(MERGE, f"{act} the protected branch {branch}")


def _field(body: str, name: str) -> str:
    found = re.search(rf'(?m)(?:(?:^|&){name}:?=|"{name}"\s*:\s*"?)([^\s"&,}}]+)', body)
    return found[1] if found else ""
