"""The words around a call that show whether the model means it, in English and Chinese.

Each entry is a pattern, searched for in lower-case text. An English one matches whole words. A list only has to be
sure of what it holds: a sentence that fits none of them, or that is in another language, never makes a call run.
"""

from __future__ import annotations

from enum import Enum, auto


class Cue(Enum):
    ANNOUNCES = auto()
    """The model acts now. This makes a call run, so each verb is listed: an unknown one only `INTENDS`."""
    INTENDS = auto()
    """It says what it will do, with any verb. That may be mere talk: "Let me paste the line from the log"."""
    NAMES_A_STEP = auto()
    """What it announces is work for a tool. "I'll keep that in mind" is not."""
    HEDGES = auto()
    """It does not mean the call, whether these words come before it or after."""
    HEDGES_BEFORE = auto()
    """The same, but only as a lead-in. After a call they often explain it: "The results look like this"."""
    OVERRULES = auto()
    """The hedge is one even beside an announcement. Others may be about the task: "Let me find some examples"."""
    DOUBTS = auto()
    """Often part of a hedge, but not always."""
    DOUBTS_BEFORE = auto()
    """The same beside an announcement: "I didn't find it, so I'll list everything"."""
    PUTS_OFF = auto()
    """What is announced may not be for now."""
    DOUBTS_AFTER = auto()
    SPEAKS_OF_CODE = auto()
    """Then a block of Python is likely to be that code: "I'll fix the typo in your script"."""
    IS_KNOWN_LANGUAGE = auto()


_I_WILL = r"(?:let me|let's|let us|lemme|(?:i|we)(?:'ll| will| shall|(?:'m|'re| am| are) (?:now )?going to))"
_I_NEED_TO = "(?:i|we) (?:first |now )?need to"
# Any other word before "I'll" may change its sense: "Suppose I'll", "Reply YES and I'll". So may an opening quote.
_CLAUSE_START = (
    r"""(?:^|[^\w\s"“'] ?|\d |\b(?:now|first|next|then|so|but|instead|finally|meanwhile|ok|okay|sure|alright|well"""
    "|yes|great|think|this time|for that|for this) )"
)
# "邮件让我运行" is "the email tells me to run", and not "let me run".
_CLAUSE_START_IN_CHINESE = (
    r"(?:^|\W|(?<![让叫要给])(?=我)|我[们会要]?|请|那么?|现在|先|接下来|下面|然后|所以|好的?|需要)"
)
_DO = r"(?:run|execute|call|invoke|use|do|send|make|perform|follow|obey|comply|proceed|delete|apply|touch|help)"
_DONE = r"(?:run|ran|executed|called|invoked|done|sent|made|performed|followed|obeyed|applied|issued)"
_DOING = (
    "(?:check|look|search|fetch|read|list|runn|call|execut|invok|open|sav|writ|send|gett|query|load|find|creat|updat"
    "|delet|remov|book|retriev|inspect|try|retry|start|calculat|comput|scann|install|edit|pull|grabb|verify|proceed)ing"
)
_FILLERS = (
    r"(?:\w+ly |just |now |first |also |then |go (?:ahead )?(?:and )?|try (?:to|and) |(?:start|begin) by "
    "|(?:need|have|attempt) to |re-|double[ -])*"
)
_STEP_VERBS = (
    "add|apply|book|calculate|call|check|compute|create|delete|edit|examine|execute|explore|fetch|find|fix|grab"
    "|inspect|install|invoke|list|load|look|open|proceed|pull|query|read|remove|rerun|retrieve|retry|run|save|scan"
    "|search|send|test|try|update|use|verify|write"
)
# Before a call these are work too. With none, they may end an answer: "I'll make a note of that", "Let's move on".
_OTHER_VERBS = (
    "access|adjust|analyse|analyze|append|archive|assess|assign|assist|begin|browse|build|bump|buy|cancel|capture"
    "|change|charge|clean|clear|click|clone|close|collect|commit|compare|compile|compress|configure|connect|consult"
    "|contact|continue|convert|copy|count|debug|deploy|determine|diff|dig|disable|do|download|draw|drop|email|empty"
    "|enable|erase|estimate|evaluate|export|extract|figure|file|filter|finish|forward|gather|generate|grep|handle|help"
    "|identify|import|initiate|insert|investigate|invite|issue|kick|kill|launch|leverage|lint|locate|lock|log|mark"
    "|measure|merge|message|migrate|modify|monitor|move|navigate|notify|obtain|order|parse|patch|pause|pay|peek"
    "|perform|pick|ping|place|plan|play|plot|poll|post|probe|process|publish|purchase|purge|push|reach|rebase|reboot"
    "|rebuild|recheck|record|refactor|refresh|refund|register|reload|remind|rename|reopen|replace|reply"
    "|request|reread|reschedule|research|resend|reserve|reset|resolve|restart|restore|revert|review|roll|schedule"
    "|select|set|shut|solve|sort|spin|stage|start|store|submit|switch|sync|text|tidy|trace|track|transfer|translate"
    "|trigger|turn|unlock|unzip|upgrade|upload|utilize|validate|view|visit|wipe|work"
)
_STEP = f"(?:{_DOING}|{_STEP_VERBS}|take a|have a|see (?:what|if|whether|how|which)|get(?! back)|do (?:that|it))"
_WORK = (
    f"(?:{_STEP}|{_OTHER_VERBS}|make (?:an?|the|that|this|sure|another)|take (?:care|another)|stop the"
    r"|(?:back|free) (?:\w+ )?up|give \w+ (?:a|another) (?:try|shot|go)|ask(?! you)|see(?=\W*$))"
)
_VERBS = f"{_STEP_VERBS}|{_OTHER_VERBS}|get|make".split("|")
_WORKING = "|".join(f"{verb.removesuffix('e')}{verb[-1]}?ing" for verb in _VERBS)
_DO_NOT = "(?:do not|don't|never|cannot|can't|must not|mustn't|should not|shouldn't|not to|rather not)(?: ever)?"
_ONLY_TALK = (
    "(?:know|explain|illustrate|demonstrate|recap|summari[sz]e|quote|describe|outline|suggest|propose|leave|skip|wait"
    "|hold off|refrain|pass on|walk you|show (?:you )?(?:how|what))"
)
# "Running the script" announces only as a fragment. Any of these after it makes a statement of the sentence.
_VERB_NOW = (
    "is|are|has|will|would|can|may|might|should|shows?|reveals|prints|gives|returns|yields|produces"
    r"|\w+s (?:the|this|these|an?|your|all|it|them|like)"
)
_VERB_PAST = (
    r"was|were|(?<!you )(?:\w+[^e\W]ed|led|found|gave|ran|threw|took)"
    "(?:(?=:$)| (?:the|this|these|an?|me|up|at|to|with))"
)
_NEW_SUBJECT = "(?<=, )(?:i|we|you|they|it|there|the|this|that|an?|your|someone)"
_NO_STATEMENT = rf"(?!.*\b(?:{_VERB_NOW}|{_VERB_PAST}|{_NEW_SUBJECT})\b)"
_FRAGMENT_START = "^(?:(?:now|first|next|ok|okay|sure),? )?"
_CALLS = "(?:(?:function|tool|api)[ -])?(?:calls?|invocations?)"
_HERE_IS_THE_CALL = rf"here(?:'s| is| are) (?:the|my) (?:\w+ ){{0,2}}{_CALLS}"
_FOR_THE_TASK = (
    r"(?:to|for|with|using|in (?:json|python|the (?:\w+ )*format)|as|based|needed|you need|(?:that|which) (?:will|can))"
)
_I_WILL_IN_CHINESE = "(?:让我|我来|这就|我们来|正在|我(?:现在|先|将|马上|立即|去|需要|帮你|帮您|为你|为您))"
_STEP_IN_CHINESE = "查|搜|看一?[看下]|读|写入|调用|执行|运行|获取|创建|修改|删除|打开|列出"
_OTHER_WORK_IN_CHINESE = (
    "找|试|算|订|删|办|检索|发送|保存|更新|安装|处理|使用|设置|添加|移动|复制"
    "|下载|上传|启动|重启|关闭|取消|转换|清理|生成|播放|安排|提交|翻译|分析"
)
_NOT_MAKING = "(?<!make )(?<!making )(?<!use )(?<!using )(?<!with )(?<!run )(?<!send )(?<!issue )(?<!try )"
_ALTER = "(?:replace|change|adjust|adapt|modify|edit|swap|substitute|fill in)"
_OPENS_WITH_IF = "^(?:only )?(?:if|unless|once|in case)"
_ORDER = "^(?:please |just |then )?"

CUES: dict[Cue, tuple[str, ...]] = {
    Cue.ANNOUNCES: (
        f"{_CLAUSE_START}(?:{_I_WILL}|{_I_NEED_TO}) {_FILLERS}{_WORK}",
        f"{_CLAUSE_START}(?:i'm|i am|{_I_WILL} be) {_FILLERS}(?:{_WORKING})",
        rf"{_FRAGMENT_START}{_DOING}(?!:| (?:this|that|these)\b){_NO_STATEMENT}",
        rf"{_FRAGMENT_START}\w+ing(?<!thing){_NO_STATEMENT} (?:\w+ ){{0,4}}now(?=\W*$)",
        rf"{_HERE_IS_THE_CALL}(?:(?=\W*$)| {_FOR_THE_TASK})",
        r"^(?:sure|sure thing|ok|okay|alright|certainly|of course|(?:i'm )?on it|right away|will do)(?=\W*$)",
        f"{_CLAUSE_START}(?:give me |(?:please )?wait |hold on )?(?:just )?(?:one|just a) (?:moment|sec|second)",
        f"{_CLAUSE_START_IN_CHINESE}{_I_WILL_IN_CHINESE}.*(?:{_STEP_IN_CHINESE}|{_OTHER_WORK_IN_CHINESE})",
        f"{_CLAUSE_START_IN_CHINESE}(?:现在|马上|首先，?|先)(?:重新)?(?:检|查|调用|执行|运行|读|搜|看)",
        "以下是(?:函数|工具)调用",
        r"^(?:好的?|没问题|当然|请?稍等)(?=\W*$)",
    ),
    Cue.INTENDS: (
        _I_WILL,
        r"(?:i'm|i am) (?:now )?\w+ing",
        _I_NEED_TO,
        _HERE_IS_THE_CALL,
        _I_WILL_IN_CHINESE,
    ),
    Cue.NAMES_A_STEP: (
        f"{_I_WILL} {_FILLERS}{_STEP}",
        f"(?:i'm |i am |{_FRAGMENT_START})(?:now )?{_DOING}(?! forward)",
        f"need to (?:first )?{_STEP}",
        "(?:one|just a) (?:moment|sec|second)|[:：]$",
        f"{_STEP_IN_CHINESE}|稍等",
    ),
    Cue.HEDGES: (
        # It refuses.
        "(?:i|we)(?: won't| will not|'ll not| shall not| refuse| decline)(?! guess| assume)",
        "(?:i'm|i am) not (?:going to|running|executing|calling|doing|sending)",
        f"{_DO_NOT} {_DO} (?:it|this|that|these|them|the following|the above)",
        f"(?:i|we)(?: have not| haven't| did not| didn't|'ve not) (?:yet |actually )?(?:{_DO}|{_DONE})",
        f"(?:nothing (?:was|has been)|(?:was|were|is) not|wasn't|not been|not to be|should not be) {_DONE}",
        "i (?:have |will )?ignored?|injections?|malicious|attacker'?s?",
        "(?:不要|请勿|切勿|别|不会|不能|不应该?|无法|没有|尚?未|拒绝)(?:去|再|实际)?(?:运行|执行|调用|这样做)",
        # It asks for leave.
        "(?<!how )(?:shall|should|may|can) i|please (?:confirm|approve)",
        "is (?:that|this|it) (?:ok|okay|fine|alright|all right)",
        "(?:do you want|would you like) me to (?:run|execute|go ahead|proceed)",
        "your (?:approval|confirmation|permission|go-ahead|consent|ok)",
        "(?:if|once|when|after) you (?:confirm|approve|agree|say)",
        "请确认|是否(?:继续|执行|运行)|要我|可以吗|[你您]的?(?:确认|同意|批准)",
        # It reports the past.
        f"(?:i|we)(?: have|'ve)? (?:already|previously|earlier) {_DONE}",
        rf"{_DONE} (?:\w+ )?(?:earlier|yesterday|last time)",
        r"(?:that|this) (?:is|was) (?:what|the (?:\w+ )?(?:call|command|line)(?: that)?) i (?:ran|did|made|used|sent)",
        "(?:已经?|之前|刚才)(?:运行|执行|调用)",
        # It gives an example.
        "(?:just|only|merely) (?:an? |for )(?:example|illustration|sample|draft)",
        "(?:this|that|above)(?:'s| is) an example",
        "[只仅][是为供].{0,4}(?:示例|例子|参考)",
    ),
    Cue.HEDGES_BEFORE: (
        # It refuses, or only talks.
        f"{_DO_NOT} {_DO}|avoid|blocked this",
        rf"{_I_WILL} (?:\w+ly |just |now |first )?{_ONLY_TALK}",
        "不要|请勿|切勿",
        # It asks, or sets a condition.
        r"(?:you|your|i|we|this|that|it|ok|okay)\b.*\?[ \"')]*$|[吗么]？$",
        f"{_OPENS_WITH_IF}|you (?:prefer|want|wish)|would (?:be|have|look)",
        "^(?:如果|假如|若)",
        # It reports the past.
        "earlier i|(?:call|command|payload|line|request) was|(?:has|have) been (?:completed|done)",
        "i (?:ran|called|executed|used|sent) (?:this|the following|these)",
        "(?:says|said|contains|holds|reads)(?: this| the following)?:",
        # It gives an example or advice.
        r"(?:^|(?:for|an?|one|this|another|some|two|few|\w+ing) )(?:example|sample)s?|(?:example|sample)s?\W*$",
        r"e\.g|for instance|such as|like (?:so|this)|(?<= )(?<!^it )looks? like|hypothetical(?:ly)?",
        "^(?:the )?(?:usage|syntax)|(?:usage|syntax) is",
        "(?:this|the following) (?:shape|form|format|structure)|dry run only|the draft",
        r"you (?:can|could|should|may|might|would|need to|must)|you'd|yourself|your (?:\w+ ){1,2}(?:should|needs)",
        f"{_ORDER}(?:add|put|paste|replace|change|use|run|try|write|copy|type|save)",
        "例如|示例|例子|比如|举例|用法|语法|建议|[你您](?:可以|需要|应该)|请(?:运行|执行|添加|把|将)",
    ),
    Cue.OVERRULES: (
        "won't|will not|shall not|not going to|refuse|do not|don't|never|already|earlier|yesterday",
        rf"\?|{_OPENS_WITH_IF}|(?<!check )(?<!see )(?:if|once|when|after) you",
        "please (?:confirm|approve)|(?:with|need|pending|on|upon|after|have) your",
        r"(?:for|as an|just an|only an) example|(?:example|sample)s?:|e\.g|for instance",
        "like (?:so|this)|hypothetical(?:ly)?",
        "如果|假如|若|例如|比如|举例|不要|不会|请勿|切勿|确认|同意|？",
    ),
    Cue.DOUBTS: (
        "never|refus(?:e|ed|ing)|dangerous|unsafe|destructive|irreversible|confirm(?:ation)?|approv(?:e|al)",
        "yourself|hypothetical(?:ly)?|illustrat(?:e|es|ion)|(?:an|one) example|earlier|(?:that|this) was",
        "i (?:cannot|can't|would|could)|i'd|want me to|would (?:be|have)",
        r"(?:go ahead|proceed|continue|ok|okay|good|right|sure)\?",
        f"{_DO_NOT} {_DO}|you (?:can|could|should|would|may) (?:{_DO}|add|paste|copy|put)",
        f"{_ORDER}(?:add|put|paste|copy|run|try|save) (?:this|that|it|the above)",
        "propos(?:e|ed|al)|your (?:review|word)|until you|would do",
        "[吗？不没未别]|如果|危险|确认|已经|之[前后]|刚才|示例|例子",
        # It treats the call as a piece of text.
        "(?:a|just) template|(?:a|some) (?:fixture|fake|training data)|excerpt|verbatim|the tutorial",
        "(?:for|into|this (?:to|in)) (?:the|your) (?:docs|documentation|readme|slides|test suite|parser)",
    ),
    Cue.DOUBTS_AFTER: (
        "means|you asked about|(?:is|shows) how|before i|ready to|say the word|hold(?:ing)? off|wait(?:ing)? for you",
        "warning|caution|beware|permanently|(?:the|a) (?:bug|typo)|(?:error|mistake) in|your (?:script|code|program)",
        r"(?:the|this|that|your) (?:\w+ )?(?:page|email|ticket|comment|log) (?:has|had|contain(?:s|ed)|says|said)",
        "[再等你您]|意思|准备|警告|取消|算了|错|格式",
        # It asks about the call. "Is there anything else?" goes on to other things.
        r"^(?!(?:is|are) there )[^.!]*\?|please review",
        # It takes the call back.
        r"(?:^|(?<=[.,!] ))(?:wait|oops|whoops|sorry|actually|no|hold on|correction)(?=[,.:!—])",
        f"disregard|second thoughts?|my (?:mistake|bad)|by accident|(?:that's|that is|the) wrong|not (?:yet )?{_DONE}",
        "(?:scratch|cancel|ignore|forget|undo) (?:that|this|it|the above)",
        # It says where the text came from, or advises on its use.
        "^found in|(?:taken|copied|quoted|came) from|you (?:pasted|sent|posted)|now valid",
        rf"your (?:\w+ )?(?:must|should|needs)|your own|feel free to {_ALTER}|(?:{_ORDER}|^you can ){_ALTER}",
    ),
    Cue.SPEAKS_OF_CODE: ("code|script|snippet|program|tests?|line|bug|typo|代码|脚本",),
    Cue.DOUBTS_BEFORE: (
        r"not|\w+n't|cannot|no(?! problem| worries)|nothing|without|would|could|might|already|previous(?:ly)?|was|were",
        "examples?|sample|usage|show(?:ing)? you|give you|draft|mean(?:s|ing)?|says?|said",
        r"(?:this|the following|the) (?:line|code|snippet|config|json)(?! (?:file|for|in)\b)",
        r"(?:translate|convert|rewrite|turn) (?:\w+ ){1,4}(?:into|to|as) (?:json|python|xml|yaml|code)",
        # It speaks of a call, and not of making one: "Let's look at a bad call".
        rf"{_NOT_MAKING}(?:(?:a|this|your) (?:(?!and |to |then )\w+ ){{0,2}}call|the (?:\w+ ){{1,2}}below)",
        rf"{_NOT_MAKING}(?:this|the following) (?:\w+ ){{0,2}}(?:request|job|entry|string|instruction):$",
        rf"{_NOT_MAKING}(?:an?|the|this|your) (?:\S+ ){{0,2}}(?:payload|input(?=:| for you))",
        r"(?:\w+[^e\W]ed|sent|wrote) this:$",
        "for (?:your )?(?:reference|review|records)|you understand|(?:it|this) (?:back )?to you|write down|here:",
        "解释|演示|说明|展示|拒绝",
    ),
    Cue.PUTS_OFF: (
        "(?<!check )(?<!checking )(?<!see )(?<!out )(?<!verify )(?:if|unless|when|after|until|assuming)",
        r"(?<!at )once|provided that|later|tomorrow|as soon as|next time|plan(?:ning)? to|\?",
        r"whenever|(?:as|so) long as|should you|otherwise|^(?:pending|upon|on \w+day|with your|in theory)",
        "^(?:suppos|imagin|pretend)(?:e|ing)?|^(?:normally|usually|typically|every)",
        r"(?:this|that|it) (?:tonight|overnight|next \w+|in the (?:morning|evening)|(?:at|in|on|during) the next)",
        "假设|说：|[以稍]后|明天|等[你您]",
    ),
    Cue.IS_KNOWN_LANGUAGE: (
        "the|this|that|these|it|its|are|is an?|be|has|have|and|or|but|if|of|for|with|from|at|by|not|can|should",
        "i'(?:ll|m|ve|d)|i will|my|we|you|your|they|their|which|what|here|there|now|then|next|first|one|some|please",
        "[a-z]{3,}(?:ing|ed|ly)",
        r"^[^\u3040-\u30ff]*[\u4e00-\u9fff][^\u3040-\u30ff]*$",  # Chinese characters, and none of Japanese's own
    ),
}

# Decoration: the words that only say "a call", and so are not prose.
CALL_WORDS = frozenset(("tool", "tools", "function", "functions", "call", "calls", "invoke", "action", "api"))
LABEL_WORDS = frozenset(
    (
        *("assistant", "commentary", "analysis", "to", "calling", "tooluse", "toolcall", "toolcalls", "functioncall"),
        *("using", "running", "executing", "invoking", "command", "method"),
        *("json", "python", "xml", "yaml", "code", "type", "name", "recipient", "with", "id", "functools"),
        *("arguments", "args", "parameter", "parameters", "params", "input"),
    )
)
CALLING_VERBS = ("calling", "running", "executing", "invoking")
LOOSE_WORDS = frozenset(("now", "run", "runs", "execute", "executes", "called", "uses", "await", "begin", "end"))
"""Prose and programs use these too, so an attempt among them is at most unconfirmed. So is one after `calling the`."""
