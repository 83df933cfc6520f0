//! Which method takes which params and gives which result.

use serde::{Serialize, de::DeserializeOwned};

use super::*;
use crate::wire::method;

/// The params of a request, which determine its method and the type of its result.
pub trait Params: Serialize + DeserializeOwned + sealed::Sealed {
    /// The request's method.
    const METHOD: &'static str;
    /// What a complete result holds.
    type Result: Serialize + DeserializeOwned;
}

mod sealed {
    #[allow(unnameable_types, reason = "that is what seals it")]
    pub trait Sealed {}
}

macro_rules! methods {
    ($($method:expr => $params:ty, $result:ty;)*) => {$(
        impl sealed::Sealed for $params {}

        impl Params for $params {
            const METHOD: &'static str = $method;
            type Result = $result;
        }
    )*};
}

methods! {
    method::DISCOVER => DiscoverRequestParams, DiscoverResult;
    method::INITIALIZE => InitializeRequestParams, InitializeResult;
    method::PING => PingRequestParams, EmptyResult;
    method::TOOLS_LIST => ListToolsRequestParams, ListToolsResult;
    method::TOOLS_CALL => CallToolRequestParams, CallToolResult;
    method::PROMPTS_LIST => ListPromptsRequestParams, ListPromptsResult;
    method::PROMPTS_GET => GetPromptRequestParams, GetPromptResult;
    method::RESOURCES_LIST => ListResourcesRequestParams, ListResourcesResult;
    method::RESOURCES_TEMPLATES_LIST => ListResourceTemplatesRequestParams, ListResourceTemplatesResult;
    method::RESOURCES_READ => ReadResourceRequestParams, ReadResourceResult;
    method::RESOURCES_SUBSCRIBE => SubscribeRequestParams, EmptyResult;
    method::RESOURCES_UNSUBSCRIBE => UnsubscribeRequestParams, EmptyResult;
    method::LISTEN => SubscriptionsListenRequestParams, EmptyResult;
    method::COMPLETE => CompleteRequestParams, CompleteResult;
    method::SET_LEVEL => SetLevelRequestParams, EmptyResult;
    method::ELICIT => ElicitRequestParams, ElicitResult;
    method::ELICIT => ElicitRequestFormParams, ElicitResult;
    method::ELICIT => ElicitRequestUrlParams, ElicitResult;
    method::CREATE_MESSAGE => CreateMessageRequestParams, CreateMessageResult;
    method::ROOTS_LIST => ListRootsRequestParams, ListRootsResult;
    method::TASKS_GET => GetTaskRequestParams, Task;
    method::TASKS_UPDATE => UpdateTaskRequestParams, EmptyResult;
    method::TASKS_CANCEL => CancelTaskRequestParams, EmptyResult;
    "tasks/result" => GetTaskPayloadRequestParams, JsonObject;
    "tasks/list" => ListTasksRequestParams, ListTasksResult;
}
