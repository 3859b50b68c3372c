CommandTimeoutTime="1h"
export FROM_CONFIG=config
